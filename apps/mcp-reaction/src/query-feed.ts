import { isDeepStrictEqual } from "node:util";
import {
  type Arrival,
  type ChangeEvent,
  type EventRecord,
  fingerprintOf,
  newEventRecord,
  type Outcome,
  type PackedEvent,
  type QueryHistory,
  ReadError,
  type Refusal,
  type RowSource,
  recordEvent,
} from "@drasi-agent-router/reaction";
import {
  backoffMs,
  type Clock,
  describeError,
  freshReads,
  KeyedTurns,
  type Logger,
  monotonicMs,
  type Random,
  sleep,
  startSpan,
} from "@drasi-agent-router/runtime";
import { ChangeLog } from "./changes/change-log.ts";
import type { ReactionHistories } from "./changes/reaction-histories.ts";
import { type Feed, type FeedListener, type LiveQuery, type Rows } from "./feed.ts";
import type { ReactionMetrics } from "./metrics.ts";
import { noticesOf, rowsOf } from "./notices.ts";
import { Presenter } from "./presenter.ts";
import type { QueryConfig } from "./query-config.ts";
import { ShownRows } from "./shown-rows.ts";

export interface QueryFeedOptions {
  readonly configs: ReadonlyMap<string, QueryConfig>;
  readonly source: RowSource;
  readonly histories: Pick<ReactionHistories, "toRead" | "toWrite">;
  /** See `McpReactionOptions`. */
  readonly isFedByDrasi: boolean;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly metrics?: ReactionMetrics;
}

/** One query's way through the feed. It outlives the query's file. */
interface Lane {
  readonly read: () => Promise<Rows>;
  readonly shownRows: ShownRows;
  readonly changes: ChangeLog;
  /** Of the events that this process has told of. */
  readonly told: EventRecord;
  /** By `monotonicMs`. A read that is under way counts as the latest possible. */
  lastReadMs?: number;
}

/** How an event stands to those before it. `step` is how far its sequence is past the last. */
interface Placed {
  readonly arrival: Arrival;
  readonly step: bigint;
}

const storeBackoff = { initialMs: 50, maxMs: 5_000 };

/** Takes each query's events in turn: first to the source of rows, then to its history, then to the listeners. */
export class QueryFeed implements Feed {
  readonly queries: Map<string, LiveQuery> = new Map();
  readonly #options: QueryFeedOptions;
  readonly #listeners: FeedListener[] = [];
  readonly #lanes = new Map<string, Lane>();
  readonly #turns = new KeyedTurns();
  readonly #stopping = new AbortController();
  #shown = new Map<string, { config: QueryConfig; presenter: Presenter }>();

  constructor(options: QueryFeedOptions) {
    this.#options = options;
    this.followConfigs();
  }

  listen(listener: FeedListener): void {
    this.#listeners.push(listener);
  }

  /** Call after each change to the `configs`. */
  followConfigs(): void {
    const earlier = this.#shown;
    this.#shown = new Map();
    this.queries.clear();
    for (const [id, config] of this.#options.configs) {
      this.#shown.set(id, { config, presenter: new Presenter(id, config, this.#options.log) });
      this.queries.set(id, { id, title: config.title ?? id, description: config.description, allow: config.allow });
    }
    for (const { changes } of this.#lanes.values()) changes.invalidate();
    for (const listener of this.#listeners) listener.onQueriesChanged();
    for (const [id, { config }] of earlier) {
      const now = this.#shown.get(id)?.config;
      // The rows that clients hold would match no later notification.
      if (now && !isDeepStrictEqual([now.redact, now.provenance], [config.redact, config.provenance])) this.gap(id);
    }
  }

  async read(queryId: string): Promise<Rows> {
    const { metrics } = this.#options;
    this.#presenter(queryId);
    try {
      const rows = await this.#lane(queryId).read();
      metrics?.countRead("ok");
      return rows;
    } catch (error) {
      metrics?.countRead(error instanceof ReadError ? error.code : "unavailable");
      throw error;
    }
  }

  changes(queryId: string): ChangeLog {
    return this.#lane(queryId).changes;
  }

  /** Call once a row has been erased from the query's history. */
  onForget(queryId: string): void {
    this.#lanes.get(queryId)?.changes.invalidate();
    for (const listener of this.#listeners) listener.onForget(queryId);
  }

  onEvent(event: PackedEvent): Promise<Outcome> {
    const { source, metrics } = this.#options;
    const { queryId, sequence, trace } = event;
    const lane = this.#lane(queryId);
    const span = startSpan("drasi notify", [trace?.traceparent], {
      "drasi.query": queryId,
      "drasi.sequence": sequence,
    });
    const take = async (): Promise<Outcome> => {
      let outcome = await this.#store(queryId, () => source.take?.(event));
      if (outcome.kind === "handled") outcome = await this.#pass(event, lane.told);
      // A refusal comes back to `onRefusal`, and is counted there.
      if (outcome.kind !== "refused") metrics?.countEvent(queryId, outcome.kind);
      return outcome;
    };
    return this.#turns.run(queryId, take).finally(() => span.end());
  }

  /** An event from the query's own source was refused, so its changes are lost. */
  async onRefusal(queryId: string | undefined, refusal: Refusal): Promise<void> {
    this.logRefusal(queryId, refusal);
    if (queryId === undefined) return;
    await this.#turns.run(queryId, () => this.#store(queryId, () => this.#options.source.miss?.(queryId)));
    await this.onLoss(queryId);
  }

  logRefusal(queryId: string | undefined, { reason, detail, sequence }: Refusal): void {
    const { log, metrics } = this.#options;
    metrics?.countEvent(this.queries.has(queryId ?? "") ? queryId : undefined, "dropped");
    log.warn({ queryId, reason, detail, sequence }, "Dropped a packed event.");
  }

  /** Changes of the query were missed, so its history has a gap too. Never rejects. */
  async onLoss(queryId: string): Promise<void> {
    this.gap(queryId);
    await this.#turns.run(queryId, () => this.#write(queryId, (history) => history.markGap()));
  }

  /** Gives back to the broker any event that is waiting for the store. */
  stop(): void {
    this.#stopping.abort();
    for (const { shownRows } of this.#lanes.values()) shownRows.clear();
  }

  /** Holds the event until it is stored. Told to retry, a sidecar may drop it, or let later ones pass it. */
  async #store(queryId: string, write: () => Promise<Refusal | void> | undefined): Promise<Outcome> {
    const { clock, random, log } = this.#options;
    const { signal } = this.#stopping;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        return (await write()) ?? { kind: "handled" };
      } catch (error) {
        log.error({ queryId, failures, cause: describeError(error) }, "Could not store a query's rows. Trying again.");
        await sleep(clock, backoffMs(storeBackoff, failures, random), signal);
      }
    }
    return { kind: "deferred", reason: "stopping" };
  }

  /** Writes to the query's history, if it has one now. */
  async #write(queryId: string, write: (history: QueryHistory) => Promise<void>): Promise<Outcome> {
    const history = this.#options.histories.toWrite(queryId);
    if (!history) return { kind: "handled" };
    const outcome = await this.#store(queryId, () => write(history));
    this.#lane(queryId).changes.onAppended();
    return outcome;
  }

  /** Passes an event on, unless it is a repeat. */
  async #pass(event: PackedEvent, told: EventRecord): Promise<Outcome> {
    const { isFedByDrasi } = this.#options;
    const { queryId, sequence } = event;
    const isFirst = isFedByDrasi && told.sequence === undefined;
    const step = isFedByDrasi && told.sequence !== undefined ? BigInt(sequence) - BigInt(told.sequence) : 1n;
    const arrival = recordEvent(told, event, fingerprintOf(event, rowsOf(event)), isFedByDrasi);
    if (arrival === "repeat") return { kind: "handled" };
    const outcome = await this.#write(queryId, async (history) => {
      const hasSkipped = isFirst ? await skipsPast(history, sequence) : step > 1n;
      if (hasSkipped || arrival === "restart") await history.markGap();
      await history.append(event);
    });
    if (outcome.kind === "handled") await this.#tell(event, { arrival, step });
    return outcome;
  }

  async #tell(event: PackedEvent, { arrival, step }: Placed): Promise<void> {
    const { log } = this.#options;
    const { queryId, sequence } = event;
    const presenter = this.#shown.get(queryId)?.presenter;
    if (!presenter) return;
    if (step > 1n || arrival === "restart" || (event.kind === "control" && event.signal === "bootstrapCompleted"))
      this.gap(queryId);
    const failures: string[] = [];
    for (const listener of event.kind === "change" ? this.#listeners : []) {
      const changes = noticesOf(event as ChangeEvent, presenter, failures);
      await listener
        .onNotices({ queryId, sequence, isTemplated: presenter.isTemplated, changes })
        .catch((error: unknown) => failures.push(describeError(error)));
    }
    if (failures.length > 0) {
      log.error(
        { queryId, sequence, count: failures.length, cause: failures[0] },
        "Could not send some changes. Clients are told to read again.",
      );
    }
    // Changes that come out of order may have undone later ones in a client.
    if (failures.length > 0 || (step < 1n && arrival !== "restart")) this.gap(queryId);
  }

  async #readOnce(queryId: string): Promise<Rows> {
    const lane = this.#lane(queryId);
    lane.lastReadMs = Number.POSITIVE_INFINITY;
    try {
      const rows = await this.#options.source.read(queryId);
      // Taken after the wait, so that a column redacted meanwhile stays out.
      return lane.shownRows.of(rows, this.#presenter(queryId));
    } catch (error) {
      this.#options.log.warn({ queryId, cause: describeError(error) }, "Could not read a query's rows.");
      throw error instanceof ReadError
        ? error
        : new ReadError("unavailable", "Could not read the rows. The server's log says why.");
    } finally {
      lane.lastReadMs = monotonicMs(this.#options.clock);
    }
  }

  #presenter(queryId: string): Presenter {
    return this.#shown.get(queryId)?.presenter ?? notFound();
  }

  /** Tells the query's subscribers to read again. */
  gap(queryId: string): void {
    if (this.queries.has(queryId)) for (const listener of this.#listeners) listener.onGap(queryId);
  }

  /** Tells them only if some client has read the rows since that moment of `monotonicMs`. */
  gapIfReadSince(queryId: string, sinceMs: number): void {
    const { lastReadMs } = this.#lane(queryId);
    if (lastReadMs !== undefined && lastReadMs >= sinceMs) this.gap(queryId);
  }

  #lane(queryId: string): Lane {
    const { clock, histories, log } = this.#options;
    const lane = this.#lanes.get(queryId) ?? {
      read: freshReads(() => this.#readOnce(queryId)),
      shownRows: new ShownRows(clock),
      changes: new ChangeLog({
        clock,
        history: () => histories.toRead(queryId) ?? notFound(),
        present: (row) => this.#presenter(queryId).row(row),
        onReadFailure: (cause) => log.warn({ queryId, cause }, "Could not read a query's history."),
      }),
      told: newEventRecord("whole"),
    };
    this.#lanes.set(queryId, lane);
    return lane;
  }
}

/** After a restart only the history knows the last sequence. Signals are not kept, so one may pass for a lost event. */
async function skipsPast(history: QueryHistory, sequence: string): Promise<boolean> {
  const [latest] = (await history.read(await history.end(), { isNewestFirst: true, changesMax: 1 })).changes;
  return latest !== undefined && BigInt(sequence) - BigInt(latest.sequence) > 1n;
}

function notFound(): never {
  throw new ReadError("unavailable", "Query not found");
}
