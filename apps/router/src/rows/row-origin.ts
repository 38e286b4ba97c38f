import type { PackedEvent, SourceRows } from "@drasi-agent-router/reaction";

/** Where one query's current rows come from. Its reads reject with a `ReadError` or a `StorageError`. */
export interface RowOrigin {
  readonly name: "sql" | "events" | "view-service" | "drasi-server";
  /** The whole result. It reflects every event that any replica had begun to route before this call. */
  read(queryId: string): Promise<SourceRows>;
  /** Finds a row with no scan, by the query's own key: its columns in order, and each cell's text. As fresh as `read`. */
  find?(
    queryId: string,
    columns: readonly string[],
    key: Readonly<Record<string, string>>,
  ): Promise<string | undefined>;
  /** Stores what `read` needs to keep its promise. The event is matched to rules only after this has resolved. */
  take?(event: PackedEvent): Promise<unknown>;
}
