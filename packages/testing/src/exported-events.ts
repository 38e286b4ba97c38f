import { readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";

/** One line of what `history export` writes. */
export interface ExportedEvent {
  readonly queryId: string;
  /** Missing from a packed event that was not exported. */
  readonly at: number | undefined;
  /** As a broker would carry it. */
  readonly message: string;
}

/** Checks every line before it gives any. Blank lines and a byte-order mark are passed over. */
export function readExportedEvents(text: string): ExportedEvent[] {
  if (typeof text !== "string") throw new ConfigError('Give the text of the file: readFileSync(path, "utf8").');
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const json = line.trim();
    if (json === "") return [];
    const { queryId, at } = fieldsOf(json);
    if (typeof queryId !== "string") {
      throw new ConfigError(`Line ${index + 1} is not a packed event. Put each whole event on one line, in UTF-8.`);
    }
    const message = wrapPackedEvent({ id: `line-${index + 1}`, queryId, json });
    const event = readPackedEvent(Buffer.from(message), queryId);
    if (event.kind === "refused") throw new ConfigError(`The router would drop line ${index + 1}: ${event.detail}`);
    return { queryId, at: typeof at === "number" ? at : undefined, message };
  });
}

function fieldsOf(json: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(json) };
  } catch {
    return {};
  }
}
