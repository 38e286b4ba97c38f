import { CodedError } from "@drasi-agent-router/runtime";
import Handlebars from "handlebars";

/** Its message may quote a template, and never a row. */
export class TemplateError extends CodedError<"bad_template"> {
  constructor(message: string) {
    super("bad_template", message);
  }
}

/**
 * A template is rendered to an outline: its own text, with a mark where each value goes. JSON has no place for these
 * characters, so a mark is never text.
 */
export const marks = { value: "\u0001", name: "\u0002", open: "\u0003", close: "\u0004" } as const;

type Program = hbs.AST.Program;
type Call = hbs.AST.MustacheStatement | hbs.AST.SubExpression;

const blockHelpers = ["if", "unless", "each", "with"];
const argumentCounts = new Map([
  ["json", 1],
  ["lookup", 2],
]);
const roots = ["before", "after", "queryId"];
const tag = /\{\{~?!--.*?--~?\}\}|\{\{~?![^]*?\}\}|(\{\{+)((?:"[^"]*"|'[^']*'|\[[^\]]*\]|[^"'[}])*)(\}\}+)/gs;

/** Parses a template, and makes each `{{x}}` a call of the helper `$value`, or of `$name` for `@key` and `@index`. */
export function parseTemplate(source: string): Program {
  if (/(?![\t\n\r])\p{Cc}/u.test(source)) throw new TemplateError("has a control character");
  let program: Program;
  try {
    program = Handlebars.parse(source.replace(tag, setBracesApart));
  } catch (error) {
    const lines = (error as Error).message.replaceAll(/[^\P{Cc}\n]/gu, "").split("\n");
    throw new TemplateError(`is not valid Handlebars: ${[...new Set([lines[0], lines.at(-1)])].join(" ")}`);
  }
  routeValues(program, true);
  return program;
}

/** Handlebars takes JSON's braces for its own where they touch a tag, as in `{"data": {{json after}}}`. */
function setBracesApart(whole: string, opening: string | undefined, inside: string, closing: string): string {
  if (opening === undefined) return whole;
  const isTriple = opening.length > 2 && closing.length > 2 && !/^~?[#^/]/.test(inside);
  const own = isTriple ? 3 : 2;
  return `${marks.open.repeat(opening.length - own)}{{${inside}}}${marks.close.repeat(closing.length - own)}`;
}

function routeValues(program: Program | undefined, isAtRoot: boolean): void {
  for (const statement of program?.body ?? []) {
    if (statement.type === "MustacheStatement") routeValue(statement as hbs.AST.MustacheStatement, isAtRoot);
    else if (statement.type === "BlockStatement") routeBlock(statement as hbs.AST.BlockStatement, isAtRoot);
    else if (!/^(Content|Comment)Statement$/.test(statement.type))
      throw new TemplateError("has a partial or a decorator");
  }
}

function routeBlock({ path, params, program, inverse }: hbs.AST.BlockStatement, isAtRoot: boolean): void {
  // Any other helper's result would be written into the outline as it is.
  if (!blockHelpers.includes(path.original) || params.length !== 1) {
    throw new TemplateError(
      `has the block #${path.original}. The blocks are ${blockHelpers.join(", ")}, of one value each`,
    );
  }
  for (const param of params) checkExpression(param, isAtRoot);
  routeValues(program, isAtRoot && /^(if|unless)$/.test(path.original));
  routeValues(inverse, isAtRoot);
}

function routeValue(statement: hbs.AST.MustacheStatement, isAtRoot: boolean): void {
  const { path, params, hash, loc } = statement;
  const call = { type: "SubExpression", path, params, hash, loc };
  const value = params.length > 0 ? call : path;
  checkExpression(value, isAtRoot);
  const helper = /^@(key|index)$/.test(nameOf(statement)) ? "$name" : "$value";
  statement.path = { type: "PathExpression", data: false, depth: 0, parts: [helper], original: helper, loc };
  statement.params = [value];
}

function checkExpression(expression: hbs.AST.Expression, isAtRoot: boolean): void {
  if (expression.type === "SubExpression") {
    const call = expression as Call;
    if (argumentCounts.get(nameOf(call)) !== call.params.length) {
      throw new TemplateError(
        `cannot call ${nameOf(call)} like that. The helpers are {{json x}} and {{lookup x name}}`,
      );
    }
    for (const param of call.params) checkExpression(param, isAtRoot);
  } else if (expression.type === "PathExpression" && isAtRoot) {
    const {
      data,
      parts: [root],
    } = expression as hbs.AST.PathExpression;
    if (data || root === undefined || roots.includes(root)) return;
    throw new TemplateError(`uses ${JSON.stringify(root)}, but has only ${roots.join(", ")}`);
  }
}

function nameOf(call: Call): string {
  return String((call.path as hbs.AST.PathExpression).original);
}

/** The outlines that some row might give, taking each list to have up to two items. */
export function* possibleOutlines(statements: readonly hbs.AST.Statement[]): Generator<string> {
  const at = statements.findIndex(({ type }) => type === "BlockStatement");
  const head = (at === -1 ? statements : statements.slice(0, at)).map(textOf).join("");
  if (at === -1) return yield head;
  const { path, program, inverse } = statements[at] as hbs.AST.BlockStatement;
  const [body, otherwise] = [program?.body ?? [], inverse?.body ?? []];
  for (const branch of path.original === "each" ? [otherwise, body, [...body, ...body]] : [body, otherwise]) {
    for (const rest of possibleOutlines([...branch, ...statements.slice(at + 1)])) yield head + rest;
  }
}

function textOf(statement: hbs.AST.Statement): string {
  if (statement.type === "ContentStatement") return (statement as hbs.AST.ContentStatement).value;
  if (statement.type !== "MustacheStatement") return "";
  return nameOf(statement as Call) === "$name" ? marks.name : marks.value;
}
