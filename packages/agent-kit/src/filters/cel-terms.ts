import { type CelValue, celType, type parse } from "@bufbuild/cel";

export type Expression = NonNullable<ReturnType<typeof parse>["expr"]>;
export type Side = "before" | "after";

/** One part of an expression, with what can be known of it before there is a row. */
export interface Term extends Source {
  readonly expression: Expression;
  /** A method's target comes first. Those of a macro, such as `exists`, are its list, its first result and its step. */
  readonly operands: readonly Term[];
  /** It always fails for a change that lacks one of these. */
  readonly sidesNeeded: readonly Side[];
}

/** Where a value comes from. */
interface Source {
  /** Such as `after`, `after.total` or `after.items[].price`. They hold names from the expression, and no values. */
  readonly paths: readonly string[];
  /** The value is what stands at a path, and was not computed from it. */
  readonly isRead: boolean;
}

/** The variables of the macros around a term. */
type Variables = ReadonlyMap<string, Source>;

const sides: readonly Side[] = ["before", "after"];
const isSide = (path: string): path is Side => path === "before" || path === "after";
const noSource: Source = { paths: [], isRead: false };

export function termOf(expression: Expression, variables: Variables = new Map()): Term {
  const kind = expression.exprKind;
  const termsOf = (parts: (Expression | undefined)[], inScope = variables): Term[] =>
    parts.flatMap((part) => (part ? [termOf(part, inScope)] : []));
  switch (kind.case) {
    case "identExpr": {
      const { name } = kind.value;
      const source = variables.get(name) ?? (isSide(name) ? { paths: [name], isRead: true } : noSource);
      return { ...computed(expression, []), ...source };
    }
    case "selectExpr": {
      const term = computed(expression, termsOf([kind.value.operand]));
      return kind.value.testOnly ? term : selection(term, `.${kind.value.field}`, variables);
    }
    case "callExpr":
      return call(computed(expression, termsOf([kind.value.target, ...kind.value.args])), variables);
    case "listExpr":
      return computed(expression, termsOf(kind.value.elements));
    case "structExpr": {
      const parts = kind.value.entries.flatMap(({ keyKind, value }) => [
        keyKind.case === "mapKey" ? keyKind.value : undefined,
        value,
      ]);
      return computed(expression, termsOf(parts));
    }
    case "comprehensionExpr": {
      const { iterRange, iterVar, accuInit, accuVar, loopStep } = kind.value;
      const [list, first] = termsOf([iterRange, accuInit]) as [Term, Term];
      const item = { paths: list.paths.map((path) => (list.isRead ? `${path}[]` : path)), isRead: list.isRead };
      const step = termsOf([loopStep], new Map([...variables, [iterVar, item], [accuVar, noSource]]));
      return { ...computed(expression, [list, first, ...step]), sidesNeeded: list.sidesNeeded };
    }
    default:
      return computed(expression, []);
  }
}

/** A term that uses all of its operands. */
function computed(expression: Expression, operands: readonly Term[]): Term {
  const sidesNeeded = sides.filter((side) => operands.some((operand) => operand.sidesNeeded.includes(side)));
  return { expression, operands, sidesNeeded, paths: pathsOf(operands), isRead: false };
}

function call(term: Term, variables: Variables): Term {
  const [first, ...rest] = term.operands as [Term, ...Term[]];
  const neededByAll = (terms: readonly Term[]): Side[] =>
    sides.filter((side) => terms.every((each) => each.sidesNeeded.includes(side)));
  switch (functionOf(term)) {
    case "_[_]":
      return selection(term, indexText(first, rest[0] as Term), variables);
    case "_&&_":
    case "_||_":
      return { ...term, sidesNeeded: neededByAll(term.operands) };
    case "_?_:_":
      return {
        ...term,
        sidesNeeded: [...first.sidesNeeded, ...neededByAll(rest)],
        paths: pathsOf(rest),
        isRead: rest.every(({ isRead }) => isRead),
      };
    default:
      return term;
  }
}

/** A term that reads a field or an item of its first operand. */
function selection(term: Term, step: string, variables: Variables): Term {
  const { expression, paths, isRead } = term.operands[0] as Term;
  const name = expression.exprKind.case === "identExpr" ? expression.exprKind.value.name : "";
  return {
    ...term,
    sidesNeeded: isSide(name) && !variables.has(name) ? [name, ...term.sidesNeeded] : term.sidesNeeded,
    paths: paths.map((path) => (isRead || isSide(path) ? path + step : path)),
    isRead: isRead || (paths.length > 0 && paths.every(isSide)),
  };
}

/** The index of a row is a column's name. Any other may be a value, so it is left out. */
function indexText(container: Term, { expression: { exprKind } }: Term): string {
  const constant = exprKind.case === "constExpr" ? exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" && container.paths.every(isSide)
    ? `[${JSON.stringify(constant.value)}]`
    : "[]";
}

const pathsOf = (terms: readonly Term[]): string[] => [...new Set(terms.flatMap(({ paths }) => paths))];

/** The name of the function or operator that the term calls, such as `double` or `_>_`. */
export function functionOf({ expression: { exprKind } }: Term): string | undefined {
  return exprKind.case === "callExpr" ? exprKind.value.function : undefined;
}

/** CEL's name for the value's type, in short: `null`, `string`, `int`, `map`, `timestamp` and so on. */
export function typeNameOf(value: CelValue): string {
  return value === null ? "null" : celType(value).name.replace("google.protobuf.", "").toLowerCase();
}
