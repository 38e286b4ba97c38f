import { type CelInput, type CelResult, isCelError, parse, plan } from "@bufbuild/cel";
import { JsonNumber, type JsonValue, type Operation, type Row } from "@drasi-agent-router/contracts";
import { failureOf } from "./cel-failure.ts";
import { env } from "./cel-functions.ts";
import { type Mismatch, watchTests, withMismatches } from "./cel-mismatches.ts";
import { type Expression, type Term, termOf } from "./cel-terms.ts";

const levelsMax = 16;

/** An expression that could never work. The message does not quote it: it may hold values. */
export class WhereError extends Error {
  override readonly name = "WhereError";
}

type Warn = (fields: Record<string, string>, message: string) => void;

/**
 * Gives an object if it cannot judge the change. Its `detail`, and what `warn` is told, name columns and types but
 * never a value. `warn` is called for each change that earns a warning, so the caller leaves out the repeats.
 */
export type Predicate = (
  change: { readonly op: Operation; readonly before?: Row | undefined; readonly after?: Row | undefined },
  warn: Warn,
) => boolean | { readonly detail: string };

const variableNames = ["op", "before", "after"];
const typeNames = ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"];
/** Built into the evaluator, or spelt as operators. */
const isBuiltIn = (name: string): boolean => !/^[a-z]\w*$/i.test(name) || name === "type" || name === "dyn";

/** An expression that is ready to run. */
export interface Program {
  readonly term: Term;
  /** What `watchTests` gave. */
  readonly tests: readonly Term[];
  readonly evaluate: (variables: Record<string, CelInput>) => CelResult;
}

/** Throws a `WhereError`. */
export function programOf(text: string, checkFurther?: (term: Term) => void): Program {
  const expression = parseWhere(text);
  const used = new Set<string>();
  check(expression, typeNames, used);
  const term = termOf(expression);
  checkFurther?.(term);
  const tests = watchTests(term);
  const evaluate = plan(env, expression);
  const sample = evaluate({ op: "u", before: new Map(), after: new Map() });
  if (isCelError(sample) ? used.size === 0 : typeof sample !== "boolean") throw refusal("must be true or false");
  return { term, tests, evaluate };
}

/** Throws as `programOf` does. */
export function compileWhere(text: string): Predicate {
  const { term, tests, evaluate } = programOf(text);
  return ({ op, before, after }, warn) => {
    const absentSide = op === "i" ? "before" : op === "d" ? "after" : undefined;
    // A test of `after` says nothing of a delete, nor one of `before` of an insert. That is no fault in the row.
    if (absentSide && term.sidesNeeded.includes(absentSide)) return false;
    const variables = { op, before: toCel(before ?? null), after: toCel(after ?? null) };
    const { result, mismatches } = withMismatches(evaluate, variables);
    for (const mismatch of mismatches) warnOf(mismatch, tests[mismatch.test] as Term, warn);
    return typeof result === "boolean" ? result : failureOf(term, result, { variables, absentSide });
  };
}

function warnOf({ types }: Mismatch, { operands: [left, right] }: Term, warn: Warn): void {
  const isLeftNamed = left?.paths.length !== 0;
  const column = (isLeftNamed ? left : right)?.paths.join(", ");
  const [type, expected] = isLeftNamed ? types : [types[1], types[0]];
  if (!column) return;
  warn(
    { column, type, expected },
    "where tested a column against another type, which never matches. Convert one side, as with double() or string().",
  );
}

function parseWhere(text: string): Expression {
  let depth = 0;
  for (const sign of text.replace(/"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/g, "")) {
    depth += Number("([{".includes(sign)) - Number(")]}".includes(sign));
    if (depth > levelsMax) throw refusal(`nests over ${levelsMax} levels deep`);
  }
  try {
    return parse(text).expr as Expression;
  } catch (error) {
    const place = (error as { location?: { start: { line: number; column: number } } }).location?.start;
    throw refusal(
      `is not valid CEL${place ? `, at line ${place.line}, column ${place.column}` : ""}. Its operators are such as ==, != and &&`,
    );
  }
}

/** Refuses unknown names and functions, and collects the variables that are used. */
function check(expression: Expression | undefined, bound: readonly string[], used: Set<string>): void {
  const kind = expression?.exprKind;
  const checkAll = (children: (Expression | undefined)[], names = bound): void => {
    for (const child of children) check(child, names, used);
  };
  switch (kind?.case) {
    case "identExpr":
      if (bound.includes(kind.value.name)) return;
      if (!variableNames.includes(kind.value.name))
        throw refusal("may name only op, before and after: write after.column");
      return void used.add(kind.value.name);
    case "selectExpr":
      return checkAll([kind.value.operand]);
    case "callExpr":
      if (!isBuiltIn(kind.value.function) && !env.funcs.find(kind.value.function))
        throw refusal("calls a function that CEL does not have");
      return checkAll([kind.value.target, ...kind.value.args]);
    case "listExpr":
      return checkAll(kind.value.elements);
    case "structExpr":
      return checkAll(
        kind.value.entries.flatMap(({ keyKind, value }) => [
          keyKind.case === "mapKey" ? keyKind.value : undefined,
          value,
        ]),
      );
    case "comprehensionExpr": {
      const { iterRange, accuInit, loopCondition, loopStep, result, iterVar, accuVar } = kind.value;
      checkAll([iterRange, accuInit]);
      return checkAll([loopCondition, loopStep, result], [...bound, iterVar, accuVar]);
    }
    default:
      return;
  }
}

/** A number written as an integer is a CEL `int`, and any other a `double`. */
export function toCel(value: JsonValue): CelInput {
  if (value instanceof JsonNumber) return Number(value.text);
  if (typeof value === "number") return Number.isInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map(toCel);
  if (value === null || typeof value !== "object") return value;
  return new Map(Object.entries(value).map(([name, each]) => [name, toCel(each)]));
}

export function refusal(problem: string): WhereError {
  return new WhereError(`where: ${problem}.`);
}
