/** One column of a row. Its value stays JSON text, since parsing it would round long numbers. */
export interface Column {
  readonly name: string;
  readonly json: string;
}

const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g;

/** The members of a JSON object, in the order written. Any other JSON value has none. */
export function columnsOf(json: string): Column[] {
  if (!json.trimStart().startsWith("{")) return [];
  const columns: Column[] = [];
  let depth = 0;
  let name: string | undefined;
  let valueStart = 0;
  for (const { 0: token, index } of json.matchAll(tokens)) {
    if (depth === 1) {
      if (name === undefined && token.startsWith('"')) {
        name = JSON.parse(token) as string;
      } else if (token === ":") {
        valueStart = index + 1;
      } else if (name !== undefined && (token === "," || token === "}")) {
        columns.push({ name, json: json.slice(valueStart, index).trim() });
        name = undefined;
      }
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return columns;
}

/** The JSON text at a path of names. A dead letter may hold anything, so text that is not JSON has no members. */
export function memberOf(json: string, path: readonly string[]): string | undefined {
  try {
    JSON.parse(json);
  } catch {
    return undefined;
  }
  const step = (text: string | undefined, name: string): string | undefined =>
    columnsOf(text ?? "").find((column) => column.name === name)?.json;
  return path.reduce(step, json);
}

/** A string without its quotes, and any other value as it was written. */
export function plainText(json: string): string {
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}

/** A row's key as a person would type it. A row that lacks a key column has no key. */
export function keyOf(json: string, keyColumns: readonly string[] | null): Record<string, string> | undefined {
  const values = new Map(columnsOf(json).map((column) => [column.name, column.json]));
  if (!keyColumns?.length || keyColumns.some((name) => (values.get(name) ?? "null") === "null")) return undefined;
  return Object.fromEntries(keyColumns.map((name) => [name, plainText(values.get(name) as string)]));
}

export interface ColumnChange {
  readonly name: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

/** Every column of either row, with its JSON text on each side. */
export function compareRows(before: string | undefined, after: string | undefined): ColumnChange[] {
  const valuesOf = (json = ""): Map<string, string> => new Map(columnsOf(json).map((each) => [each.name, each.json]));
  const [old, current] = [valuesOf(before), valuesOf(after)];
  const names = new Set([...current.keys(), ...old.keys()]);
  return [...names].map((name) => ({ name, before: old.get(name), after: current.get(name) }));
}
