import {
  integerDigitsMax,
  JsonNumber,
  type JsonValue,
  nestingLevelsMax,
  notJson,
  numberSyntax,
  tooDeep,
} from "./json-value.ts";

export interface DecodeOptions {
  /**
   * - `text` (the default) keeps how each number was written: `25.0` is a `JsonNumber`.
   * - `value` keeps what it is worth: `25.0` is 25, and only a number that would be rounded is a `JsonNumber`.
   *
   * Either way, an integer past 2^53 - 1 that is written as plain digits is a `bigint`.
   */
  numbers?: "text" | "value";
}

type Exact = number | bigint | JsonNumber;

// JSON.parse does the parsing. Each number that it would change, and each this large, is first swapped for a
// stand-in counted from here, so that no stand-in can be mistaken for data. Doubles are two apart in this range.
const firstStandIn = 2 ** 53;
const numberAt = new RegExp(numberSyntax.source, "y");
const codeOf = (character: string): number => character.charCodeAt(0);
const [quote, backslash, minus, zero, nine] = [codeOf('"'), codeOf("\\"), codeOf("-"), codeOf("0"), codeOf("9")];
const [openBrace, closeBrace, openBracket, closeBracket] = [codeOf("{"), codeOf("}"), codeOf("["), codeOf("]")];

/** Reads JSON without rounding any number. Of a repeated key the last value counts, and `__proto__` is a plain key. */
export function decodeJson(text: string, options: DecodeOptions = {}): JsonValue {
  const { swapped, exact } = swapNumbers(text, options.numbers === "value" ? byValue : byText);
  let document: JsonValue;
  try {
    document = JSON.parse(swapped);
  } catch {
    // The parser's own message quotes the text.
    throw notJson();
  }
  return exact.length === 0 ? document : restoreNumbers(document, exact);
}

function swapNumbers(text: string, read: (written: string) => Exact): { swapped: string; exact: Exact[] } {
  const exact: Exact[] = [];
  let swapped = "";
  let copiedTo = 0;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === quote) {
      at = closingQuote(text, at);
    } else if (code === openBrace || code === openBracket) {
      if (++depth > nestingLevelsMax) throw tooDeep();
    } else if (code === closeBrace || code === closeBracket) {
      depth--;
    } else if (code === minus || (code >= zero && code <= nine)) {
      numberAt.lastIndex = at;
      if (!numberAt.test(text)) throw notJson();
      const end = numberAt.lastIndex;
      const value = read(text.slice(at, end));
      if (typeof value !== "number" || value >= firstStandIn) {
        // The spaces keep a malformed neighbour, as in `1.0.5`, from joining the stand-in.
        swapped += `${text.slice(copiedTo, at)} ${firstStandIn + 2 * exact.length} `;
        copiedTo = end;
        exact.push(value);
      }
      at = end - 1;
    }
  }
  return { swapped: swapped + text.slice(copiedTo), exact };
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === backslash) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  throw notJson();
}

function restoreNumbers(value: JsonValue, exact: Exact[]): JsonValue {
  if (typeof value === "number") return value < firstStandIn ? value : exact[(value - firstStandIn) / 2]!;
  if (Array.isArray(value)) return value.map((item) => restoreNumbers(item, exact));
  if (typeof value === "object" && value !== null) {
    const object = value as Record<string, JsonValue>;
    for (const key of Object.keys(object)) object[key] = restoreNumbers(object[key]!, exact);
  }
  return value;
}

function byText(written: string): Exact {
  const nearest = Number(written);
  if (Math.abs(nearest) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(written)) {
    const digits = written.length - (nearest < 0 ? 1 : 0);
    return digits <= integerDigitsMax ? BigInt(written) : new JsonNumber(written);
  }
  return String(nearest) === written ? nearest : new JsonNumber(written);
}

function byValue(written: string): Exact {
  const exact = byText(written);
  if (!(exact instanceof JsonNumber)) return exact;
  const nearest = exact.valueOf();
  return Number.isFinite(nearest) && magnitude(String(nearest)) === magnitude(written) ? nearest : exact;
}

/** One spelling for every way of writing a decimal, its sign aside: significant digits and a power of ten. */
function magnitude(written: string): string {
  const [mantissa = "", exponent = "0"] = written.split(/[eE]/);
  const [whole = "", fraction = ""] = mantissa.split(".");
  const digits = whole + fraction;
  const start = digits.search(/[1-9]/);
  if (start === -1) return "0";
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return `${digits.slice(start, end)}e${Number(exponent) + whole.length - end}`;
}
