import { hash } from "node:crypto";
import type { Logger } from "@drasi-agent-router/runtime";
import { deadLetter, type Outcome, outcomes } from "../journal/outcomes.ts";
import { decodeRecord } from "../journal/record.ts";
import type { PendingChange } from "../schedule/pending-change.ts";
import { differsIn, groupHashOf, keysOf } from "../subscriptions/columns.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { RowSchemaError, typed } from "../subscriptions/row-schema.ts";
import { type RowChange, rowChangeOf } from "./changes.ts";

/** The text of a merged change's first and last records, which are the same for a single change. */
export type RecordTexts = readonly [first: string, last: string];

/** Applies a subscription's options to rows, and warns once of each that cannot work. */
export class Screener {
  readonly #log: Logger;
  readonly #warned = new Set<string>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Gives the change its keys, and its group. */
  setKeys(change: PendingChange, rows: RowChange, { queryId, policy }: { queryId: string; policy: Policy }): void {
    this.#checkColumns(queryId, policy, rows);
    // Half a SHA-256 is too long for a row to be made to collide with another, and short enough to keep for each.
    const hashOf = (key: string): string => hash("sha256", `${queryId}\n${key}`, "buffer").toString("latin1", 0, 16);
    const [key, oldKey] = policy.key ? keysOf(policy.key, rows).map(hashOf) : [];
    change.key = key;
    if (oldKey !== undefined) change.oldKey = oldKey;
    if (policy.groups) change.group = groupHashOf(queryId, policy.groups.by, rows);
  }

  /** Gives nothing if the change passes `changed` and `where`. */
  filter(
    queryId: string,
    { changed, where }: Partial<Pick<Policy, "changed" | "where">>,
    rows: RowChange,
    texts: RecordTexts,
  ): Outcome | undefined {
    if (changed && !differsIn(changed, rows)) return outcomes.unchanged;
    if (!where) return undefined;
    // In `where`, how a number was written decides its type.
    const first = decodeRecord(texts[0], "text");
    const asWritten = rowChangeOf(first, texts[1] === texts[0] ? first : decodeRecord(texts[1], "text"));
    const verdict = where(asWritten, (fields, message) => this.warnOnce({ queryId, ...fields }, message));
    if (typeof verdict === "object") return deadLetter({ reason: "filter_failed", detail: verdict.detail });
    return verdict ? undefined : outcomes.filtered;
  }

  /** A misspelt column would put every customer in one group, so a row that lacks it goes no further. */
  checkGroup({ before, after }: RowChange, groups: Policy["groups"]): Outcome | undefined {
    const column = groups?.by.find((each) => !Object.hasOwn(after ?? before ?? {}, each));
    if (column === undefined) return undefined;
    return deadLetter({ reason: "invalid_row", detail: `The row lacks the groupBy column ${JSON.stringify(column)}.` });
  }

  /** Gives nothing if the rows pass the schema. The schema may alter them. */
  async checkSchema(
    change: PendingChange,
    rows: RowChange,
    schema: NonNullable<Policy["schema"]>,
  ): Promise<Outcome | undefined> {
    try {
      if ((await typed(rows, schema)).op !== change.op) change.isRepair = true;
      return undefined;
    } catch (error) {
      const detail = error instanceof RowSchemaError ? error.message : "The subscription's schema threw.";
      return deadLetter({ reason: "invalid_row", detail });
    }
  }

  warnOnce(fields: Record<string, string>, message: string): void {
    const name = JSON.stringify([fields, message]);
    if (this.#warned.size < this.#warned.add(name).size) this.#log.warn(fields, message);
  }

  #checkColumns(queryId: string, policy: Policy, { before = {}, after = {} }: RowChange): void {
    const named = { key: policy.key, changed: policy.changed, groupBy: policy.groups?.by };
    for (const option of ["key", "changed", "groupBy"] as const) {
      for (const column of named[option] ?? []) {
        if (Object.hasOwn(after, column) || Object.hasOwn(before, column)) continue;
        this.warnOnce({ queryId, option, column }, "A row lacks a column that its subscription names. Is it misspelt?");
      }
    }
  }
}
