import type { JsonValue } from "@drasi-agent-router/contracts";

export const operations = ["added", "updated", "deleted"] as const;

export interface ChangeInfo {
  /** Worked out from a read, in place of notifications that were missed. */
  readonly reconstructed: boolean;
  /** `data` is, or may be, a template's output. Otherwise it is the row, or `{ before, after }` for an update. */
  readonly templated: boolean;
}

export interface LiveChange<Data = unknown> extends ChangeInfo {
  readonly queryId: string;
  readonly operation: (typeof operations)[number];
  readonly data: Data;
}

export type Change = LiveChange<JsonValue>;

/**
 * - `disconnected`: the client was not subscribed for a while.
 * - `server`: the server said so, or its notifications skipped a number.
 * - `overflow`: the handlers fell behind.
 */
export type GapReason = "disconnected" | "server" | "overflow";

/** The rows of an untemplated change. An aggregate's first update has no `before`. */
export function sidesOf<Data>({ operation, data }: LiveChange<Data>): { before?: Data; after?: Data } {
  if (operation === "added") return { after: data };
  if (operation === "deleted") return { before: data };
  const { before, after } = Object(data);
  return { before: before ?? undefined, after: after ?? undefined };
}
