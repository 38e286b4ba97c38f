import { ReadError, type Refusal, type RowSource, type SqlSource, withinReadLimit } from "@drasi-agent-router/reaction";

/** Clients that took it would hold rows that no read agrees with. */
export const eventForSqlQuery: Refusal = {
  kind: "refused",
  reason: "wrong_query",
  detail: "This query's changes come from its sql. Change the row in the database instead.",
};

/** Takes the rows of a query that has `sql` from the SQL source, and leaves all other queries to `others`. */
export function withSqlRows(others: RowSource, sql: SqlSource, bytesMax: number): RowSource {
  return {
    async read(queryId) {
      if (!sql.has(queryId)) return others.read(queryId);
      const rows = sql.rowsOf(queryId);
      if (rows) return { rows: withinReadLimit(rows.values(), bytesMax), sequence: String(rows.sequence) };
      const isStandby = sql.statusOf(queryId)?.state === "standby";
      const cause = isStandby ? "Another process is serving this query." : "The query has not been read yet.";
      throw new ReadError("unavailable", cause);
    },
    open: async (queryId) => (sql.has(queryId) ? undefined : others.open?.(queryId)),
    take: async (event) => (sql.has(event.queryId) ? undefined : others.take?.(event)),
    miss: async (queryId) => (sql.has(queryId) ? undefined : others.miss?.(queryId)),
  };
}
