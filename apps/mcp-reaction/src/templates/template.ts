import { encodeJson, JsonNumber, type JsonValue } from "@drasi-agent-router/contracts";
import Handlebars from "handlebars";
import { marks, parseTemplate, possibleOutlines, TemplateError } from "./syntax.ts";

export interface TemplateInput {
  readonly before: JsonValue | undefined;
  readonly after: JsonValue | undefined;
  readonly queryId: string;
}

/** Gives JSON on one line, or nothing if the template's blocks left it blank. Throws a `TemplateError`. */
export type Template = (input: TemplateInput) => string | undefined;

/** An outline that is JSON whatever its values are. Each value goes after the text of the same index. */
interface Layout {
  readonly texts: readonly string[];
  readonly isQuoted: readonly boolean[];
}

/** What `json` gives: the value itself where JSON goes, and its JSON text between quotes. */
class JsonText {
  readonly text: string;

  constructor(value: unknown) {
    this.text = jsonOf(value);
  }
}

const outlinesTriedMax = 4096;
const anyMark = new RegExp(`[${marks.value}${marks.name}]`, "g");
const token = new RegExp(`("(?:[^"\\\\]|\\\\.)*")(\\s*:)?|${anyMark.source}|[ \\t\\r\\n]+`, "gs");

const handlebars = Handlebars.create();
const builtInIf = handlebars.helpers.if as (this: unknown, ...given: unknown[]) => string;
handlebars.registerHelper({
  json: (value: unknown) => new JsonText(value),
  // A number that is kept as text, such as 0.0, is an object, and so would always be true.
  if(this: unknown, value: unknown, options: unknown) {
    return builtInIf.call(this, value instanceof JsonNumber ? value.valueOf() : value, options);
  },
  $value: collect(marks.value),
  $name: collect(marks.name),
});

function collect(mark: string): Handlebars.HelperDelegate {
  return (value: unknown, options: Handlebars.HelperOptions) => {
    options.data.$values.push(value);
    return mark;
  };
}

/**
 * Handlebars chooses the text, and never writes a value. Values are put in afterwards, each as a whole JSON value or
 * as part of one string, so none can alter the shape. Throws a `TemplateError` if no row could give JSON.
 */
export function compileTemplate(source: string): Template {
  const program = parseTemplate(source);
  checkCanGiveJson(possibleOutlines(program.body));
  const render = handlebars.compile(program, { noEscape: true });
  let last: { outline: string; layout: Layout } | undefined;
  return (input) => {
    const values: unknown[] = [];
    // Refusing outright keeps Handlebars from printing the name, which may come from a row.
    const options = {
      data: { $values: values },
      allowProtoPropertiesByDefault: false,
      allowProtoMethodsByDefault: false,
    };
    const outline = render(input, options);
    if (outline.trim() === "") return undefined;
    if (last?.outline !== outline) last = { outline, layout: layOut(outline) };
    const { texts, isQuoted } = last.layout;
    return texts.reduce((json, text, at) => json + (isQuoted[at - 1] ? quoted : jsonOf)(values[at - 1]) + text);
  };
}

function checkCanGiveJson(outlines: Iterable<string>): void {
  let fault: unknown;
  let tried = 0;
  for (const outline of outlines) {
    if (++tried > outlinesTriedMax) return;
    try {
      return void layOut(outline);
    } catch (error) {
      fault ??= error;
    }
  }
  throw fault;
}

function layOut(marked: string): Layout {
  const outline = marked.replaceAll(marks.open, "{").replaceAll(marks.close, "}");
  const isQuoted: boolean[] = [];
  const specimen = outline.replace(token, (text: string, string?: string, colon?: string) => {
    if (colon && text.includes(marks.value)) throw new TemplateError("takes a field's name from a value");
    return text.replace(anyMark, () => {
      isQuoted.push(string !== undefined);
      // Neither can complete a number or an escape that the template has begun.
      return string === undefined ? "null" : "x";
    });
  });
  try {
    JSON.parse(specimen);
  } catch {
    throw new TemplateError('does not give JSON. Look for a stray comma or brace, or text outside "double quotes"');
  }
  const compact = outline.replace(token, (text: string, string?: string, colon?: string) =>
    string === undefined ? text.trim() : string + (colon ? ":" : ""),
  );
  return { texts: compact.split(anyMark), isQuoted };
}

function jsonOf(value: unknown): string {
  return value instanceof JsonText ? value.text : encodeJson(value ?? null);
}

function quoted(value: unknown): string {
  if (value === null || value === undefined) return "";
  return JSON.stringify(typeof value === "string" ? value : jsonOf(value)).slice(1, -1);
}
