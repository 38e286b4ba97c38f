import type { PackedEvent } from "../intake/packed-event.ts";
import type { Refusal } from "../intake/refusal.ts";
import { KeyedTurns, type Storage } from "@drasi-agent-router/runtime";
import { ReadError } from "./read-error.ts";
import { faultOf, fingerprintOf, newEventRecord, recordEvent } from "./event-record.ts";
import { type Alteration, type Copy, RowLog } from "./row-log.ts";
import { changesOf, RowSet } from "./row-set.ts";
import { type RowSource, type SourceRows, withinReadLimit } from "./row-source.ts";

export interface KeptRowsOptions {
  readonly storage: Storage;
  readonly bytesMax: number;
  /** See `McpReactionOptions`. */
  readonly isFedByDrasi: boolean;
}

interface Kept {
  readonly log: RowLog;
  copy: Copy | undefined;
}

/** Rows are kept well past the limit on a read, so that a result which shrinks again can be read again. */
const keptToReadRatio = 4;

const noSuchRow: Refusal = {
  kind: "refused",
  reason: "malformed_row",
  detail: "It changes or deletes a row that the query does not have. Give the whole row, as a read shows it.",
};

/** Each query's rows, made from its events. They are held in memory, and stored before `take` resolves. */
export class KeptRows implements RowSource {
  readonly #options: KeptRowsOptions;
  readonly #queries = new Map<string, Kept>();
  readonly #turns = new KeyedTurns();

  constructor(options: KeptRowsOptions) {
    this.#options = options;
  }

  async open(queryId: string): Promise<void> {
    await this.#alter(queryId, () => undefined);
  }

  read(queryId: string): Promise<SourceRows> {
    const kept = this.#kept(queryId);
    return this.#turns.run(queryId, async () => {
      const { head, rows } = (kept.copy = await kept.log.load(kept.copy));
      const fault =
        faultOf(head.history) ?? (rows.owed > 0 ? "a row was changed or deleted that was never added" : undefined);
      if (fault) throw new ReadError("incomplete", `The rows are not whole: ${fault}.`);
      return { rows: withinReadLimit(rows.rows(), this.#options.bytesMax), sequence: head.history.sequence };
    });
  }

  take(event: PackedEvent): Promise<Refusal | undefined> {
    const changes = event.kind === "change" ? changesOf(event) : [];
    const fingerprint = fingerprintOf(event, changes);
    return this.#alter(event.queryId, (copy) => {
      const { history } = copy.head;
      const arrival = recordEvent(history, event, fingerprint, this.#options.isFedByDrasi);
      if (arrival === "repeat") return undefined;
      if (arrival !== "restart" && (history.phase === "whole" || history.phase === "bootstrapping")) {
        const { lines, fits } = copy.rows.apply(changes, event.sequence, arrival === "late");
        // Drasi's event may have overtaken the one that adds the row. Any other sender has made a mistake.
        if (!fits && !this.#options.isFedByDrasi) return { refused: { ...noSuchRow, sequence: event.sequence } };
        if (copy.rows.characters <= keptToReadRatio * this.#options.bytesMax) return { lines };
        history.phase = "overflowed";
      }
      copy.rows = new RowSet();
      return "replaced";
    });
  }

  async miss(queryId: string): Promise<void> {
    // Any other sender is told of the refusal, and the event is then no part of the query's history.
    if (!this.#options.isFedByDrasi) return;
    await this.#alter(queryId, ({ head }) => {
      head.history.phase = "missed";
      return { lines: "" };
    });
  }

  /** `change` gives nothing if there is nothing to store. After a refusal, the copy that it altered is thrown away. */
  #alter(
    queryId: string,
    change: (copy: Copy) => Alteration | { refused: Refusal } | undefined,
  ): Promise<Refusal | undefined> {
    const kept = this.#kept(queryId);
    return this.#turns.run(queryId, async () => {
      const copy = kept.copy ?? (await kept.log.load(undefined));
      kept.copy = undefined;
      const alteration = change(copy);
      if (typeof alteration === "object" && "refused" in alteration) return alteration.refused;
      if (alteration) await kept.log.commit(copy, alteration);
      kept.copy = copy;
      return undefined;
    });
  }

  #kept(queryId: string): Kept {
    const { storage, isFedByDrasi } = this.#options;
    const kept = this.#queries.get(queryId) ?? {
      log: new RowLog(storage, queryId, () => newEventRecord(isFedByDrasi ? "unseen" : "whole")),
      copy: undefined,
    };
    this.#queries.set(queryId, kept);
    return kept;
  }
}
