/** Names are other people's text, and the operator may paste this into a shell. */
export function command(words: readonly string[]): string {
  const quoted = words.map((word) => (/^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return `drasi-agent-router ${quoted.join(" ")}`;
}
