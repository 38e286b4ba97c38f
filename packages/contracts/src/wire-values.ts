// What the generated models are made of: JSON's values, judged as the Python package judges them.
import * as z from "zod";
import { isPlainObject, JsonNumber, type JsonValue } from "./json-value.ts";

/** The options of a zod check whose failure becomes a `ContractError` with this rule. */
export function broken(rule: string, problem: string): { error: string; params: { rule: string } } {
  return { error: problem, params: { rule } };
}

export const text: z.ZodString = z
  .string()
  .refine((value) => value.isWellFormed(), broken("unicode", "must not hold a lone surrogate"));

export function without(pattern: RegExp): z.core.$ZodCheck<string> {
  return z.refine((value: string) => !pattern.test(value), broken("pattern", "has a forbidden character"));
}

export const uniqueStrings: z.core.$ZodCheck<string[]> = z.refine(
  (items: string[]) => new Set(items).size === items.length,
  broken("uniqueItems", "must not repeat an item"),
);

/** A `number` past 2^53 - 1 is refused, because it may already have been rounded. */
function isWholeNumber(value: unknown): value is number | bigint {
  return (typeof value === "bigint" || Number.isSafeInteger(value)) && (value as number | bigint) >= 0;
}

/** Gives a `number` wherever that is exact, so equal values are `===`. Python reads `-0` as 0, and `1.0` as a float. */
export const wholeNumber: z.ZodType<number | bigint> = z
  .custom<number | bigint>(
    (value) => isWholeNumber(value) || (value instanceof JsonNumber && value.text === "-0"),
    broken("integer", "must be an exact integer from 0 up, written as plain digits"),
  )
  .overwrite((value) => (value > Number.MAX_SAFE_INTEGER ? value : Math.abs(Number(value))));

/** Python compares a constant by value, so `1.0` and `1e0` are both 1. */
export function constant<const Value extends number>(expected: Value): z.ZodType<Value> {
  return z
    .custom<Value>(
      (value) => value === expected || (value instanceof JsonNumber && value.valueOf() === expected),
      broken("const", `must be ${expected}`),
    )
    .overwrite(() => expected);
}

/** A row is passed on as it is: a copy would cost time, and zod's would lose a column named `__proto__`. */
export const row: z.ZodType<Record<string, JsonValue>> = z.custom<Record<string, JsonValue>>(
  isPlainObject,
  broken("type", "must be an object"),
);

/** One of several objects, told apart by a constant in the field `tag`. */
export function oneOf<Value>(tag: string, options: z.ZodType<Value>[]): z.ZodType<Value> {
  return z.discriminatedUnion(tag, options as unknown as [z.ZodObject]) as z.ZodType as z.ZodType<Value>;
}
