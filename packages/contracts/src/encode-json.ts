import { ContractError } from "./contract-error.ts";
import { isPlainObject, JsonNumber, nestingLevelsMax, tooDeep } from "./json-value.ts";

export interface EncodeOptions {
  /** Writes each object's keys in order of UTF-16 code units, so that equal documents give equal text. */
  sortKeys?: boolean;
}

type Step = string | number;

const columnLengthMax = 256;
const anyIndex = -1;

/** Where a row stands in a query's result, a change, a list of changes, a wake and a delivery. */
const placesOfRows: readonly Step[][] = [
  ["results", anyIndex, "data"],
  ...[["results", anyIndex], [], [anyIndex], ["changes", anyIndex], ["event", "payload"]].flatMap((change) => [
    [...change, "before"],
    [...change, "after"],
  ]),
];

/** Collects the way to a value that cannot be written, as the calls around it end. */
class Refusal extends Error {
  readonly steps: Step[] = [];
  /** What kind of value it is, or nothing if it lies too deep. */
  readonly kind: string | undefined;

  constructor(kind?: string) {
    super();
    this.kind = kind;
  }
}

/**
 * Writes JSON with every digit of a `bigint` or `JsonNumber`, and a `Date` as ISO 8601. A field that is `undefined` is
 * left out. Anything else that JSON cannot hold, such as `NaN` or an invalid `Date`, is refused rather than changed,
 * with a `ContractError` that names its column.
 */
export function encodeJson(value: unknown, options: EncodeOptions = {}): string {
  try {
    return encode(value, options.sortKeys ?? false, 1);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const path = pathToColumn(error.steps);
    if (error.kind === undefined) throw tooDeep(path);
    throw new ContractError("invalid_json", { path, rule: "json", problem: `holds ${error.kind}, which is not JSON` });
  }
}

function encode(value: unknown, sortKeys: boolean, level: number): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "number" && Number.isFinite(value)) return String(value);
  if (value instanceof JsonNumber) return value.text;
  const isList = Array.isArray(value);
  if (!isList && !isPlainObject(value)) return encodeDate(value);
  if (level > nestingLevelsMax) throw new Refusal();
  let step: Step = 0;
  let text = "";
  try {
    if (isList) {
      for (; step < value.length; step++) text += `${step === 0 ? "" : ","}${encode(value[step], sortKeys, level + 1)}`;
      return `[${text}]`;
    }
    const keys = Object.keys(value);
    if (sortKeys) keys.sort();
    for (step of keys) {
      if (value[step] === undefined) continue;
      text += `${text === "" ? "" : ","}${JSON.stringify(step)}:${encode(value[step], sortKeys, level + 1)}`;
    }
    return `{${text}}`;
  } catch (error) {
    if (error instanceof Refusal) error.steps.unshift(step);
    throw error;
  }
}

/** Refuses any other value. */
function encodeDate(value: unknown): string {
  // Not `instanceof`, since a date from another realm has its own class.
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type === "Date") {
    const date = new Date(value as Date);
    if (Number.isNaN(date.getTime())) throw new Refusal("an invalid Date");
    return `"${date.toISOString()}"`;
  }
  if (typeof value === "number") throw new Refusal("a number that is not finite");
  if (typeof value !== "object") throw new Refusal(`a value of type ${typeof value}`);
  const className = String(value?.constructor?.name);
  throw new Refusal(`an object of class ${/^\w{1,64}$/.test(className) ? className : "unknown"}`);
}

/**
 * A JSON Pointer that ends at the column, since the keys inside a column's value are part of the row. Unless it stands
 * at one of `placesOfRows`, the row is the outermost object.
 */
function pathToColumn(steps: readonly Step[]): string {
  const isAt = (place: readonly Step[]): boolean =>
    place.every((step, index) => (step === anyIndex ? typeof steps[index] === "number" : steps[index] === step));
  const rowLevel = placesOfRows.find(isAt)?.length ?? 0;
  const columnLevel = steps.findIndex((step, index) => index >= rowLevel && typeof step === "string") + 1;
  return steps
    .slice(0, Math.max(rowLevel, columnLevel))
    .map((step) => `/${String(step).slice(0, columnLengthMax).replaceAll("~", "~0").replaceAll("/", "~1")}`)
    .join("");
}
