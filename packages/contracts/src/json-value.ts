import { ContractError } from "./contract-error.ts";

export type JsonValue =
  null | boolean | number | bigint | JsonNumber | string | JsonValue[] | { [key: string]: JsonValue };

/** How many arrays and objects may enclose one another, the outermost included. */
export const nestingLevelsMax = 256;

/** The longest integer that becomes a `bigint`. Python reads none longer, and conversion time outgrows length. */
export const integerDigitsMax = 4300;

export const numberSyntax: RegExp = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/;
const onlyNumber = new RegExp(`^${numberSyntax.source}$`);

/** A number kept as it was written, because neither `number` nor `bigint` would give the same text back. */
export class JsonNumber {
  readonly text: string;

  constructor(text: string) {
    if (!onlyNumber.test(text)) throw notJson();
    this.text = text;
  }

  /** The nearest `number`. */
  valueOf(): number {
    return Number(this.text);
  }

  /** `JSON.stringify` writes the nearest `number`. `encodeJson` keeps every digit. */
  toJSON(): number {
    return this.valueOf();
  }

  toString(): string {
    return this.text;
  }
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // Not compared with Object.prototype, since an object from another realm has its own.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export function notJson(): ContractError {
  return new ContractError("invalid_json", { rule: "json", problem: "is not JSON" });
}

export function tooDeep(path = ""): ContractError {
  return new ContractError("too_deep", {
    path,
    rule: "depth",
    problem: `nests more than ${nestingLevelsMax} levels deep`,
  });
}
