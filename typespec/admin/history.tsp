namespace Admin;

model HistoryChange {
  /** Resumes after this change. */
  cursor: string;

  /** When it was kept. */
  at: Time;

  sequence: string;
  source_time_ms: Time;
  `op`: Operation;

  /** The row's index, as in its delivery's event ID. */
  position: Count;

  before?: JsonText;
  after?: JsonText;
}

/** Up to 1,000 changes or 1 MiB. It may be empty while `is_last` is false. */
model HistoryPage {
  changes: HistoryChange[];

  /** Send it as `after`. */
  cursor: string;

  is_last: boolean;

  /** Changes before this page's are missing. */
  has_gap: boolean;

  kept_since: Time;
}

/** A query without history answers 409 `no_history`. */
interface HistoryRoutes {
  @post("/admin/history", "rows")
  history(
    query_id: QueryId,
    since?: Time,
    until?: Time,
    after?: string,
    key?: RowKey,
    limit?: Count,
    newest_first?: boolean,
  ): HistoryPage;

  /** Unless `all_matching` is set, `key` must have each of the query's key columns. */
  @post("/admin/history/forget", "act")
  forgetHistory(query_id: QueryId, key: RowKey, all_matching?: boolean): {
    forgotten_count: Count;
  };
}
