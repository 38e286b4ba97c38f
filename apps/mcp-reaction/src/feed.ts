import type { ChangeLog } from "./changes/change-log.ts";

/** A query as clients see it. */
export interface LiveQuery {
  readonly id: string;
  readonly title: string;
  readonly description: string | undefined;
  /** Who may know of it. Without this, every client that is let in. */
  readonly allow: readonly string[] | undefined;
}

/** One change, ready to be sent. */
export interface Notice {
  readonly operation: "added" | "updated" | "deleted";
  /** JSON on one line, with every digit kept. */
  readonly data: string;
}

/** What one packed event gives to send. */
export interface Notices {
  readonly queryId: string;
  /** Plain decimal. */
  readonly sequence: string;
  /** The query has templates, so a client cannot keep rows from its notifications. */
  readonly isTemplated: boolean;
  /** Rendered as it is iterated, so iterate it once, and not at all if nobody could want it. */
  readonly changes: Iterable<Notice>;
}

export interface Rows {
  /** Each row as JSON on one line, with every digit kept. */
  readonly texts: readonly string[];
  /** Of the last packed event that the rows reflect, if that is known. */
  readonly sequence: string | undefined;
}

export interface FeedListener {
  /** Called for one query's events in order. The next waits for the promise, which must not wait for a client. */
  onNotices(notices: Notices): Promise<void>;
  /** Changes of the query were missed, or could not be rendered. */
  onGap(queryId: string): void;
  onQueriesChanged(): void;
  /** A row's past has been erased, so the query's changes that are held for clients must not be sent. */
  onForget(queryId: string): void;
}

/** Queries, their rows and their changes, with no word of MCP. */
export interface Feed {
  /** Always the same map, sorted by ID. */
  readonly queries: ReadonlyMap<string, LiveQuery>;
  /** Rejects with a `ReadError` unless it has the whole result. */
  read(queryId: string): Promise<Rows>;
  /** The query's past changes. Always the same object for a query. */
  changes(queryId: string): ChangeLog;
  listen(listener: FeedListener): void;
}
