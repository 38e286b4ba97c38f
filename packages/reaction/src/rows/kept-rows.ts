import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { PackedEvent } from "../intake/packed-event.ts";
import type { Refusal } from "../intake/refusal.ts";
import { backoffMs, KeyedTurns, sleep, type Storage, TimeSlice } from "@drasi-agent-router/runtime";
import { ReadError } from "./read-error.ts";
import { faultOf, fingerprintOf, newEventRecord, recordEvent } from "./event-record.ts";
import { KeyIndex } from "./key-index.ts";
import { type Alteration, AnotherWriter, type Copy, RowLog } from "./row-log.ts";
import { changesOf, RowSet } from "./row-set.ts";
import { type RowSource, type SourceRows, withinReadLimit } from "./row-source.ts";

export interface KeptRowsOptions {
  readonly storage: Storage;
  readonly bytesMax: number;
  /** See `McpReactionOptions`. */
  readonly isFedByDrasi: boolean;
  /** Where a query's rows are stored. The default is where the MCP reaction has always had them. */
  readonly storageKey?: (queryHash: string) => string;
  /**
   * Makes a change from any sender but Drasi fit the rows, by the query's key if this gives one. Without it, an event
   * that takes out a row which is not there is refused.
   */
  readonly fitByKey?: (queryId: string) => readonly string[] | undefined;
}

/** `undo` is what `RowSet.apply` gave, if that was called. */
type Outcome = { readonly store: Alteration; readonly undo?: readonly string[] } | { readonly refused: Refusal };

interface Kept {
  readonly log: RowLog;
  copy: Copy | undefined;
}

/** Rows are kept well past the limit on a read, so that a result which shrinks again can be read again. */
const keptToReadRatio = 4;

const conflictsMax = 20;
const conflictBackoff = { initialMs: 2, maxMs: 100 };

const noSuchRow: Refusal = {
  kind: "refused",
  reason: "malformed_row",
  detail: "It changes or deletes a row that the query does not have. Give the whole row, as a read shows it.",
};

/**
 * Each query's rows, made from its events. They are held in memory, and stored before `take` resolves. Several
 * processes may each take some of the events.
 */
export class KeptRows implements RowSource {
  readonly #options: KeptRowsOptions;
  readonly #queries = new Map<string, Kept>();
  readonly #turns = new KeyedTurns();

  constructor(options: KeptRowsOptions) {
    this.#options = options;
  }

  async open(queryId: string): Promise<void> {
    await this.#alter(queryId, async () => undefined);
  }

  read(queryId: string): Promise<SourceRows> {
    return this.#useWhole(queryId, async ({ head, rows }) => ({
      rows: withinReadLimit(rows.rows(), this.#options.bytesMax),
      sequence: head.history.sequence,
    }));
  }

  /** `keyHash` is that of `keyHashOfRow`. The first call, and any with other `columns` than the last, scans the rows. */
  find(queryId: string, columns: readonly string[], keyHash: string): Promise<string | undefined> {
    return this.#useWhole(queryId, async ({ rows }) => (await this.#indexed(rows, columns)).get(keyHash));
  }

  take(event: PackedEvent): Promise<Refusal | undefined> {
    const { isFedByDrasi, fitByKey, bytesMax } = this.#options;
    const changes = event.kind === "change" ? changesOf(event) : [];
    const fingerprint = fingerprintOf(event, changes);
    return this.#alter(event.queryId, async (copy) => {
      const { head, rows } = copy;
      const arrival = recordEvent(head.history, event, fingerprint, isFedByDrasi);
      if (arrival === "repeat") return undefined;
      if (arrival === "restart" || (head.history.phase !== "whole" && head.history.phase !== "bootstrapping")) {
        copy.rows = new RowSet();
        return { store: "replaced" };
      }
      const isFitted = fitByKey !== undefined && !isFedByDrasi;
      const key = isFitted ? fitByKey(event.queryId) : undefined;
      if (key) await this.#indexed(rows, key);
      else if (isFitted) rows.index = undefined;
      const { lines, fits, undo } = rows.apply(
        isFitted ? rows.fitted(changes) : changes,
        event.sequence,
        arrival === "late",
      );
      // Drasi's event may have overtaken the one that adds the row. Any other sender has made a mistake.
      if (!fits && !isFedByDrasi) return { refused: { ...noSuchRow, sequence: event.sequence } };
      if (rows.characters <= keptToReadRatio * bytesMax) return { store: { lines }, undo };
      head.history.phase = "overflowed";
      copy.rows = new RowSet();
      return { store: "replaced", undo };
    });
  }

  async miss(queryId: string): Promise<void> {
    // Any other sender is told of the refusal, and the event is then no part of the query's history.
    if (!this.#options.isFedByDrasi) return;
    await this.#alter(queryId, async ({ head }) => {
      head.history.phase = "missed";
      return { store: { lines: "" } };
    });
  }

  #useWhole<Result>(queryId: string, use: (copy: Copy) => Promise<Result>): Promise<Result> {
    return this.#inTurn(queryId, async (kept) => {
      const copy = (kept.copy = await kept.log.load(kept.copy));
      const owed = copy.rows.owed > 0 ? "a row was changed or deleted that was never added" : undefined;
      const fault = faultOf(copy.head.history) ?? owed;
      if (fault) throw new ReadError("incomplete", `The rows are not whole: ${fault}.`);
      return use(copy);
    });
  }

  async #indexed(rows: RowSet, columns: readonly string[]): Promise<KeyIndex> {
    if (rows.index && isDeepStrictEqual(rows.index.columns, columns)) return rows.index;
    const index = new KeyIndex(columns);
    await new TimeSlice(this.#options.storage.clock).each(rows.rows(), (row) => index.add(row));
    return (rows.index = index);
  }

  /** `change` gives nothing if there is nothing to store. After a refusal, the copy that it altered is thrown away. */
  #alter(queryId: string, change: (copy: Copy) => Promise<Outcome | undefined>): Promise<Refusal | undefined> {
    return this.#inTurn(queryId, async (kept, isRetry) => {
      const held = kept.copy && !isRetry ? kept.copy : await kept.log.load(kept.copy);
      const history = { ...held.head.history, missing: [...held.head.history.missing] };
      const copy = { ...held, head: { ...held.head, history }, pages: [...held.pages] };
      kept.copy = undefined;
      const outcome = await change(copy);
      if (outcome && "refused" in outcome) return outcome.refused;
      try {
        if (outcome) await kept.log.commit(copy, outcome.store);
      } catch (error) {
        if (!(error instanceof AnotherWriter)) throw error;
        // Replicas take turns with a query's events, so loading every row again here would cost that for each event.
        for (const line of outcome?.undo ?? []) held.rows.replay(line);
        kept.copy = held;
        throw error;
      }
      kept.copy = copy;
      return undefined;
    });
  }

  /** Runs `work` again whenever another process has got in its way. */
  #inTurn<Result>(queryId: string, work: (kept: Kept, isRetry: boolean) => Promise<Result>): Promise<Result> {
    const [kept, { clock, random }] = [this.#kept(queryId), this.#options.storage];
    return this.#turns.run(queryId, async () => {
      for (let conflicts = 0; ; conflicts++) {
        try {
          return await work(kept, conflicts > 0);
        } catch (error) {
          if (!(error instanceof AnotherWriter) || conflicts === conflictsMax) throw error;
        }
        if (conflicts > 0) await sleep(clock, backoffMs(conflictBackoff, conflicts, random));
      }
    });
  }

  #kept(queryId: string): Kept {
    const known = this.#queries.get(queryId);
    if (known) return known;
    const { storage, isFedByDrasi, storageKey = (queryHash) => `drasi-mcp-reaction:rows:${queryHash}` } = this.#options;
    const key = storageKey(hash("sha256", queryId).slice(0, 24));
    const log = new RowLog(storage, key, () => newEventRecord(isFedByDrasi ? "unseen" : "whole"));
    const kept: Kept = { log, copy: undefined };
    this.#queries.set(queryId, kept);
    return kept;
  }
}
