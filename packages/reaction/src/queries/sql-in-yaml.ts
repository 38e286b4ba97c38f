import { type Document, isMap, isScalar, parseDocument, type Scalar } from "yaml";
import { tokensOf } from "../sources/sql/statement.ts";

export const blockAdvice = 'Write "sql: |", and the SQL on indented lines under it.';

/** Says how YAML has changed the meaning of a file's `sql`, if it has. Only under `sql: |` is all text left alone. */
export function yamlDamageToSql(text: string, document: Document): string | undefined {
  const node = sqlNodeOf(document);
  if (!node?.range) return undefined;
  const [start, end] = node.range;
  if (node.type === "PLAIN" && isCutShort(node.value, text.slice(end))) {
    return 'YAML takes " #" for the start of a comment, and drops the SQL after it';
  }
  if (node.type === "BLOCK_LITERAL" || !node.value.includes("--")) return undefined;
  // In every other style YAML joins lines, unless an empty line comes between them.
  const spaced = text.slice(0, start) + text.slice(start, end).replaceAll("\n", "\n\n") + text.slice(end);
  const unjoined = sqlNodeOf(parseDocument(spaced))?.value ?? "";
  if (tokensOf(unjoined).length <= tokensOf(node.value).length) return undefined;
  return "YAML joins its lines, so a -- comment hides the lines after it";
}

function sqlNodeOf({ contents }: Document): Scalar<string> | undefined {
  const pair = isMap(contents) && contents.items.find(({ key }) => isScalar(key) && /^sql$/i.test(String(key.value)));
  return pair && isScalar(pair.value) && typeof pair.value.value === "string"
    ? (pair.value as Scalar<string>)
    : undefined;
}

/** A comment after whole SQL is let through: it starts with none of `#>`, `#>>` and `#-`, and leaves nothing open. */
function isCutShort(sql: string, after: string): boolean {
  if (/^\s+#(>|-(?!-))/.test(after)) return true;
  if (!/^[ \t]+#/.test(after)) return false;
  const tokens = tokensOf(`${sql}\n.`);
  const count = (sign: string): number => tokens.filter((token) => token === sign).length;
  return tokens.at(-1) !== "." || count("(") > count(")");
}
