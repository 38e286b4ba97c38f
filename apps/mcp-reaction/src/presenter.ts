import { decodeJson, encodeJson, JsonNumber, type JsonValue } from "@drasi-agent-router/contracts";
import type { Logger } from "@drasi-agent-router/runtime";
import type { Notice } from "./feed.ts";
import type { QueryConfig } from "./query-config.ts";
import { compileTemplate, type Template } from "./templates/template.ts";

const provenanceField = "_provenance";
const operations = ["added", "updated", "deleted"] as const;

/** The one way by which a query's rows reach a client, in a read or a notification. Rows come and go as JSON text. */
export class Presenter {
  readonly #queryId: string;
  readonly #redacted: ReadonlySet<string>;
  readonly #provenance: Record<string, string> | undefined;
  readonly #templates = new Map<Notice["operation"], Template>();
  readonly #log: Logger;
  #hasSeenRow = false;

  constructor(queryId: string, config: QueryConfig, log: Logger) {
    this.#log = log;
    this.#queryId = queryId;
    this.#redacted = new Set(config.redact?.map((column) => column.toLowerCase()));
    this.#provenance = config.provenance;
    for (const operation of operations) {
      const source = config[operation]?.template;
      if (source !== undefined) this.#templates.set(operation, compileTemplate(source));
    }
  }

  get isTemplated(): boolean {
    return this.#templates.size > 0;
  }

  /** Whether `row` makes new text of each row. */
  get rewritesRows(): boolean {
    return this.#redacted.size > 0 || this.#provenance !== undefined;
  }

  row(text: string): string {
    if (this.rewritesRows) return encodeJson(this.#shown(text));
    // In JSON a line can end only between tokens.
    return text.replace(/[\r\n]/g, "");
  }

  /** A notification's `data`, or nothing if the change is meant to be silent. Throws if its template fails. */
  data(operation: Notice["operation"], before: string | undefined, after: string | undefined): string | undefined {
    if (!this.isTemplated) {
      const [was, is] = [before && this.row(before), after && this.row(after)];
      return operation === "updated" ? `{"before":${was ?? "null"},"after":${is}}` : (is ?? was);
    }
    const template = this.#templates.get(operation);
    const json = template?.({ before: this.#shown(before), after: this.#shown(after), queryId: this.#queryId });
    return json !== undefined && this.#provenance ? encodeJson(this.#tagged(decodeJson(json))) : json;
  }

  #shown(text: string | undefined): JsonValue | undefined {
    if (text === undefined) return undefined;
    const row = decodeJson(text) as Record<string, JsonValue>;
    if (this.#redacted.size > 0) {
      if (!this.#hasSeenRow) this.#warnOfAbsent(row);
      for (const column of Object.keys(row)) if (this.#redacted.has(column.toLowerCase())) delete row[column];
    }
    return this.#tagged(row);
  }

  /** A misspelled name would otherwise let its column through in silence. */
  #warnOfAbsent(row: object): void {
    this.#hasSeenRow = true;
    const columns = new Set(Object.keys(row).map((column) => column.toLowerCase()));
    for (const column of this.#redacted) {
      if (columns.has(column)) continue;
      this.#log.warn(
        { queryId: this.#queryId, column },
        "redact names a column that the query's first row lacks. Check its spelling.",
      );
    }
  }

  /** Replaces a column of the same name, so that a row cannot vouch for itself. */
  #tagged(value: JsonValue): JsonValue {
    const isObject =
      typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof JsonNumber);
    return this.#provenance && isObject ? { ...value, [provenanceField]: this.#provenance } : value;
  }
}
