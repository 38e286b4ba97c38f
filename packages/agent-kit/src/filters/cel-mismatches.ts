import {
  type CelFunc,
  type CelResult,
  CelScalar,
  type CelValue,
  celFunc,
  isCelList,
  isCelMap,
  parse,
} from "@bufbuild/cel";
import { libraryFunction } from "./cel-library.ts";
import { type Expression, functionOf, type Term, typeNameOf } from "./cel-terms.ts";

/**
 * A test of a value whose type can never satisfy it, such as `"150.00" == 150`. CEL gives false and no error. A null
 * is no mismatch, since any column may hold one.
 */
export interface Mismatch {
  /** The test's place in what `watchTests` gave. */
  readonly test: number;
  readonly types: Types;
}

type Types = readonly [left: string, right: string];

const { BOOL, DYN } = CelScalar;
const comparisons = ["_==_", "_!=_", "@in"];
const hasOperand = "@has_operand";

/** Set only during `withMismatches`, since the library gives a function no context of its own. */
let found: Mismatch[] | undefined;

/** Evaluates an expression that `watchTests` rewrote, and gives the first mismatch that each of its tests met. */
export function withMismatches<Variables>(
  evaluate: (variables: Variables) => CelResult,
  variables: Variables,
): { result: CelResult; mismatches: Mismatch[] } {
  const mismatches: Mismatch[] = [];
  found = mismatches;
  try {
    return { result: evaluate(variables), mismatches };
  } finally {
    found = undefined;
  }
}

/**
 * Rewrites each `==`, `!=`, `in` and `has()` in the term's expression as a call of one of `mismatchFunctions`, with
 * its number as a last argument. Gives those terms, by number.
 */
export function watchTests(term: Term, tests: Term[] = []): Term[] {
  const kind = term.expression.exprKind;
  const numbered = (): string => String(tests.push(term) - 1);
  if (kind.case === "callExpr" && comparisons.includes(functionOf(term) ?? "")) {
    kind.value.args.push(parse(numbered()).expr as Expression);
  } else if (kind.case === "selectExpr" && kind.value.testOnly && kind.value.operand?.exprKind.case !== "identExpr") {
    const wrapper = parse(`f(${numbered()})`).expr as Expression;
    const call = wrapper.exprKind.value as { function: string; args: unknown[] };
    call.function = hasOperand;
    call.args.unshift(kind.value.operand);
    kind.value.operand = wrapper;
  }
  for (const operand of term.operands) watchTests(operand, tests);
  return tests;
}

function note(number: CelValue, types: Types | undefined): void {
  if (!types || !found) return;
  const test = Number(number);
  if (!found.some((each) => each.test === test)) found.push({ test, types });
}

const isNumeric = (type: string): boolean => type === "int" || type === "uint" || type === "double";

/** The types that keep two values from being equal, looking inside lists and maps too. */
function mismatchOf(left: CelValue | undefined, right: CelValue | undefined): Types | undefined {
  if (left === null || right === null || left === undefined || right === undefined) return undefined;
  if (typeof left === typeof right && typeof left !== "object") return undefined;
  if (isCelList(left) && isCelList(right))
    return Array.from(left, (item, index) => mismatchOf(item, right.get(index))).find(Boolean);
  if (isCelMap(left) && isCelMap(right))
    return Array.from(left, ([key, item]) => mismatchOf(item, right.get(key))).find(Boolean);
  const types: Types = [typeNameOf(left), typeNameOf(right)];
  return types[0] === types[1] || types.every(isNumeric) ? undefined : types;
}

const libraryEquals = libraryFunction("_==_");
const libraryIn = libraryFunction("@in");

function equals(left: CelValue, right: CelValue, test: CelValue): boolean {
  if (left === null || right === null || (typeof left === typeof right && typeof left !== "object"))
    return left === right;
  if (libraryEquals(left, right) === true) return true;
  note(test, mismatchOf(left, right));
  return false;
}

/** It is a mismatch only if no member has a type that could be equal. */
function isIn(value: CelValue, container: CelValue, test: CelValue): boolean {
  if (libraryIn(value, container) === true) return true;
  let types: Types | undefined;
  for (const member of isCelMap(container) ? container.keys() : (container as Iterable<CelValue>)) {
    if (member === null) continue;
    types = mismatchOf(value, member);
    if (!types) break;
  }
  note(test, types);
  return false;
}

/** These give what the library's operators give, and note each mismatch. */
export const mismatchFunctions: CelFunc[] = [
  celFunc("_==_", [DYN, DYN, DYN], BOOL, equals),
  celFunc("_!=_", [DYN, DYN, DYN], BOOL, (left, right, test) => !equals(left, right, test)),
  celFunc("@in", [DYN, DYN, DYN], BOOL, isIn),
  celFunc(hasOperand, [DYN, DYN], DYN, (operand, test) => {
    if (operand !== null && !isCelMap(operand)) note(test, [typeNameOf(operand), "map"]);
    return operand;
  }),
];
