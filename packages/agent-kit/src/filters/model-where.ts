import type { Row } from "@drasi-agent-router/contracts";
import { withMismatches } from "./cel-mismatches.ts";
import { functionOf, type Side, type Term } from "./cel-terms.ts";
import { type Predicate, type Program, programOf, refusal, toCel } from "./where.ts";

const lengthMax = 500;
/** Each takes one pass over its arguments. `matches` compiles its pattern, and a time zone is looked up, for each row. */
const functions = "size contains startsWith endsWith double int string timestamp duration".split(" ");
const isOperator = (name: string): boolean => !/^[a-z]/i.test(name);

type Reads = Record<Side, Set<string>>;

/** Throws a `WhereError` that says what to write instead. */
export function columnsOfModelWhere(text: string): string[] {
  const { before, after } = compile(text).reads;
  return [...new Set([...after, ...before])];
}

/**
 * The two are compiled apart, so no text of the model's can reach the code's filter. The model's is asked only about a
 * change that the code's has passed, and never makes a dead letter.
 */
export function joinModelWhere(own: Predicate | undefined, text: string): Predicate {
  const added = predicateOf(compile(text));
  return (change, warn) => {
    const verdict = own ? own(change, warn) : true;
    return verdict === true ? added(change, warn) : verdict;
  };
}

function compile(text: string): Program & { readonly reads: Reads } {
  if (text.length > lengthMax) throw refusal(`is over ${lengthMax} characters. Write a shorter test`);
  const reads = { before: new Set<string>(), after: new Set<string>() };
  return { ...programOf(text, (term) => check(term, reads)), reads };
}

/** Warnings name no column, since here even a name is the model's text. */
function predicateOf({ evaluate, reads }: ReturnType<typeof compile>): Predicate {
  const hasNull = (row: Row | undefined, columns: ReadonlySet<string>): boolean =>
    [...columns].some((column) => !row || row[column] === null);
  const cells = (row: Row | undefined, columns: ReadonlySet<string>): ReturnType<typeof toCel> =>
    toCel(row ? Object.fromEntries(Object.entries(row).filter(([column]) => columns.has(column))) : null);

  return ({ op, before, after }, warn) => {
    const variables = { op, before: cells(before, reads.before), after: cells(after, reads.after) };
    const { result, mismatches } = withMismatches(evaluate, variables);
    if (mismatches.length > 0) warn({}, "A model's filter tested a column against another type, which never matches.");
    if (typeof result === "boolean") return result;
    // As in SQL, a test of a null is false.
    if (hasNull(before, reads.before) || hasNull(after, reads.after)) return false;
    // A wake too many can be seen and put right. A change that is dropped in silence cannot.
    warn({}, "A model's filter could not judge a row, and let it pass. Is a column missing, or of another type?");
    return true;
  };
}

/** Refuses what could cost more than one pass over a row for each operation, and collects the columns that are read. */
function check(term: Term, reads: Reads): void {
  if (term.expression.exprKind.case === "comprehensionExpr")
    throw refusal("may not use all, exists, exists_one, map or filter. To look in a list, write 'x' in after.column");
  const name = functionOf(term);
  if (name !== undefined && !isOperator(name) && !functions.includes(name))
    throw refusal(`may call only these functions: has, ${functions.join(", ")}`);
  const [side, column] = [sideOf(term.operands[0]), columnOf(term)];
  if (side && column !== undefined) return void reads[side].add(column);
  if (sideOf(term))
    throw refusal(
      "must name a column of a row, as in after.total or after['unit price']. For the kind of change, test op",
    );
  for (const operand of term.operands) check(operand, reads);
}

function sideOf(term: Term | undefined): Side | undefined {
  const kind = term?.expression.exprKind;
  const name = kind?.case === "identExpr" ? kind.value.name : undefined;
  return name === "before" || name === "after" ? name : undefined;
}

/** The name that the term looks up in its first operand, if that is written out. */
function columnOf(term: Term): string | undefined {
  const kind = term.expression.exprKind;
  if (kind.case === "selectExpr") return kind.value.field;
  const index = functionOf(term) === "_[_]" ? term.operands[1]?.expression.exprKind : undefined;
  const constant = index?.case === "constExpr" ? index.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}
