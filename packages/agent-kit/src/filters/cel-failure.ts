import { type CelInput, type CelResult, type CelValue, isCelError, isCelList, isCelMap, plan } from "@bufbuild/cel";
import { env } from "./cel-functions.ts";
import { functionOf, type Side, type Term, typeNameOf } from "./cel-terms.ts";

/** False if the expression needs the row that an insert or a delete lacks. Otherwise, what is wrong with the row. */
type Failure = false | { readonly detail: string };

interface Scope {
  readonly variables: Readonly<Record<string, CelInput>>;
  readonly absentSide: Side | undefined;
  /** How many failed terms enclose this one. */
  readonly level?: number;
}

/**
 * How a term's result is used:
 * - `verdict`: it must be a bool, and false does no more to pass the change than a failure does.
 * - `condition`: it must be a bool, and false could pass the change, as under `!`.
 * - `value`: it may be anything.
 */
type Use = "verdict" | "condition" | "value";

const pathsNamedMax = 4;
/** Each level evaluates again all that is below it, which would take seconds for a sum of a thousand terms. */
const levelsMax = 40;
const plans = new WeakMap<Term, (variables: Scope["variables"]) => CelResult>();

/**
 * Says why a whole expression gave `result`, and not a bool. The library's error will not do: it keeps one cause of
 * several, and its message may quote a value. So the parts are evaluated again, down to the one that failed.
 */
export function failureOf(term: Term, result: CelResult, scope: Scope): Failure {
  return isCelError(result) ? causeOf(term, "verdict", scope) : notBool(term, scope);
}

function evaluate(term: Term, { variables }: Scope): CelResult {
  const planned = plans.get(term) ?? plan(env, term.expression);
  plans.set(term, planned);
  return planned(variables);
}

/** Gives nothing if the term does not fail. */
function inspect(term: Term, use: Use, scope: Scope): Failure | undefined {
  if (scope.absentSide && term.sidesNeeded.includes(scope.absentSide)) return false;
  const result = evaluate(term, scope);
  if (!isCelError(result)) return use === "value" || typeof result === "boolean" ? undefined : notBool(term, scope);
  const { level = 0 } = scope;
  if (level < levelsMax) return causeOf(term, use, { ...scope, level: level + 1 });
  return {
    detail: `where failed over ${levelsMax} operations deep, in a part that reads ${pathsText(term, scope) || "no column"}.`,
  };
}

/** For a term that is known to fail. */
function causeOf(term: Term, use: Use, scope: Scope): Failure {
  if (term.expression.exprKind.case === "comprehensionExpr") return causeInMacro(term, use, scope);
  const name = functionOf(term);
  if (name === "_?_:_") {
    const [condition, ifTrue, ifFalse] = term.operands as [Term, Term, Term];
    return (
      inspect(condition, "condition", scope) ??
      causeOf(evaluate(condition, scope) === true ? ifTrue : ifFalse, use, scope)
    );
  }
  const isLogical = name === "_&&_" || name === "_||_";
  const operandUse = !isLogical ? "value" : use === "verdict" ? "verdict" : "condition";
  const failures = term.operands.map((operand) => inspect(operand, operandUse, scope));
  // Could a good value in the row have changed the outcome, even though another operand needs the absent side?
  const couldRowDecide = name === "_||_" || (name === "_&&_" && use !== "verdict");
  if (failures.includes(false) && !couldRowDecide) return false;
  return failures.find(Boolean) ?? (failures.includes(false) ? false : ownFailure(term, scope));
}

function causeInMacro(term: Term, use: Use, scope: Scope): Failure {
  const { iterVar, accuVar } = term.expression.exprKind.value as { iterVar: string; accuVar: string };
  const [list, first, step] = term.operands as [Term, Term, Term];
  const items = evaluate(list, scope);
  if (isCelError(items)) return causeOf(list, "value", scope);
  if (!isCelList(items) && !isCelMap(items)) return blame("where needed a list or a map, and met", [list], scope);
  const variables = { ...scope.variables, [accuVar]: evaluate(first, scope) as CelValue };
  let failure: Failure | undefined;
  for (const item of isCelMap(items) ? items.keys() : items) {
    const itemScope = { ...scope, variables: { ...variables, [iterVar]: item } };
    // The step of `exists` is an `||`, and that of `all` an `&&`. The others' steps give lists and counts.
    const isLogical = functionOf(step) === "_&&_" || functionOf(step) === "_||_";
    failure = inspect(step, isLogical ? use : "value", itemScope) ?? failure;
    if (failure) break;
  }
  return failure ?? blame("where could not go through", [list], scope);
}

/** For a term that fails although its operands do not. */
function ownFailure(term: Term, scope: Scope): Failure {
  const name = functionOf(term);
  if (name === "_[_]" || term.expression.exprKind.case === "selectExpr") {
    const operand = term.operands[0] as Term;
    const container = evaluate(operand, scope);
    if (!isCelMap(container) && !(isCelList(container) && name === "_[_]"))
      return blame("where could not look inside", [operand], scope);
    if (term.isRead) return { detail: `where read ${pathsText(term, scope)}, which is missing.` };
    return blame("where found no such key or item, given", term.operands, scope);
  }
  const sentence = name ? `where could not apply ${name.replace(/^[_@]|_$/g, "")} to` : "where could not combine";
  return blame(sentence, term.operands, scope);
}

function notBool(term: Term, scope: Scope): Failure {
  return blame("where needed true or false, and met", [term], scope);
}

/** Ends the sentence with the terms' columns and types, unless one of the terms is the absent row itself. */
function blame(sentence: string, terms: readonly Term[], scope: Scope): Failure {
  const named: string[] = [];
  for (const term of terms) {
    const value = evaluate(term, scope) as CelValue;
    if (value === null && scope.absentSide && term.paths.includes(scope.absentSide)) return false;
    const [paths, type] = [pathsText(term, scope), typeNameOf(value)];
    named.push(`${paths === "" ? "a value" : term.isRead ? paths : `a value from ${paths}`} (${type})`);
  }
  return { detail: `${sentence} ${named.slice(0, pathsNamedMax).join(" and ") || "nothing"}.` };
}

function pathsText({ paths, isRead }: Term, { absentSide }: Scope): string {
  const present = paths.filter((path) => !(absentSide && path.startsWith(absentSide)));
  return present.slice(0, pathsNamedMax).join(isRead ? " or " : ", ");
}
