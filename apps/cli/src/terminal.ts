/** Names come from files and flags, and must not be able to move the cursor or forge a line. */
function asText(line: string): string {
  return line.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function print(line: string): void {
  console.log(asText(line));
}

export function printError(line: string): void {
  console.error(`error: ${asText(line)}`);
}
