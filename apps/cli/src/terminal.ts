/** Text comes from files, flags and servers, and must not be able to move the cursor or forge a line. */
export function asText(line: string): string {
  return line.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escaped);
}

/**
 * For JSON text that a person must judge. Signs that a terminal does not draw are escaped, and so are long runs of
 * spaces, which could push the rest out of sight or make it look like a line of its own. It parses to the same value.
 */
export function withNothingHidden(json: string): string {
  return json.replace(/[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|[^\P{Z} ]| {5,}/gu, escaped);
}

function escaped(signs: string): string {
  return signs.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function print(line: string): void {
  console.log(asText(line));
}

export function printError(line: string): void {
  console.error(`error: ${asText(line)}`);
}

/** For progress and remarks, which must stay out of what is piped. */
export function printNote(line: string): void {
  console.error(asText(line));
}

/** The escapes are JSON's own, so the text still parses to the same value. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value, null, 2).split("\n").map(asText).join("\n");
}

export function printJson(value: unknown): void {
  console.log(jsonText(value));
}
