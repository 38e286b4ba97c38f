import { isDeepStrictEqual } from "node:util";
import {
  type ChangeEvent,
  type EventRecord,
  fingerprintOf,
  newEventRecord,
  type Outcome,
  operations,
  type PackedEvent,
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
import { type Feed, type FeedListener, type LiveQuery, type Notice, type Rows } from "./feed.ts";
import type { ReactionMetrics } from "./metrics.ts";
import { Presenter } from "./presenter.ts";
import type { QueryConfig } from "./query-config.ts";

export interface QueryFeedOptions {
  readonly configs: ReadonlyMap<string, QueryConfig>;
  readonly source: RowSource;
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
  /** Of the events that this process has told of. */
  readonly told: EventRecord;
  /** By `monotonicMs`. A read that is under way counts as the latest possible. */
  lastReadMs?: number;
}

const operationNames = { i: "added", u: "updated", d: "deleted" } as const;
const storeBackoff = { initialMs: 50, maxMs: 5_000 };

/** Takes each query's events in turn: first to the source of rows, then to the listeners. */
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

  onEvent(event: PackedEvent): Promise<Outcome> {
    const { source, metrics } = this.#options;
    const { queryId, sequence, trace } = event;
    const lane = this.#lane(queryId);
    const span = startSpan("drasi notify", [trace?.traceparent], {
      "drasi.query": queryId,
      "drasi.sequence": sequence,
    });
    const take = async (): Promise<Outcome> => {
      const outcome = await this.#store(queryId, () => source.take?.(event));
      if (outcome.kind === "handled") await this.#tell(event, lane.told);
      // A refusal comes back to `onRefusal`, and is counted there.
      if (outcome.kind !== "refused") metrics?.countEvent(queryId, outcome.kind);
      return outcome;
    };
    return this.#turns.run(queryId, take).finally(() => span.end());
  }

  async onRefusal(queryId: string | undefined, { reason, detail, sequence }: Refusal): Promise<void> {
    const { source, log, metrics } = this.#options;
    metrics?.countEvent(this.queries.has(queryId ?? "") ? queryId : undefined, "dropped");
    log.warn({ queryId, reason, detail, sequence }, "Dropped a packed event.");
    if (queryId === undefined) return;
    await this.#turns.run(queryId, () => this.#store(queryId, () => source.miss?.(queryId)));
    this.gap(queryId);
  }

  /** Gives back to the broker any event that is waiting for the store. */
  stop(): void {
    this.#stopping.abort();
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

  async #tell(event: PackedEvent, told: EventRecord): Promise<void> {
    const { isFedByDrasi, log } = this.#options;
    const { queryId, sequence } = event;
    const step = isFedByDrasi && told.sequence !== undefined ? BigInt(sequence) - BigInt(told.sequence) : 1n;
    const arrival = recordEvent(told, event, fingerprintOf(event, rowsOf(event)), isFedByDrasi);
    const presenter = this.#shown.get(queryId)?.presenter;
    if (arrival === "repeat" || !presenter) return;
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
      const { rows, sequence } = await this.#options.source.read(queryId);
      // Taken after the wait, so that a column redacted meanwhile stays out.
      const presenter = this.#presenter(queryId);
      return { texts: rows.map((row) => presenter.row(row)), sequence };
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
    const shown = this.#shown.get(queryId);
    if (!shown) throw new ReadError("unavailable", "Query not found");
    return shown.presenter;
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
    const lane = this.#lanes.get(queryId) ?? {
      read: freshReads(() => this.#readOnce(queryId)),
      told: newEventRecord("whole"),
    };
    this.#lanes.set(queryId, lane);
    return lane;
  }
}

function* rowsOf(event: PackedEvent): Generator<{
  operation: Notice["operation"];
  position: number;
  before: string | undefined;
  after: string | undefined;
}> {
  if (event.kind !== "change") return;
  for (const operation of operations) {
    const changes = event.changes[operation];
    for (let position = 0; position < changes.length; position++) {
      yield {
        operation: operationNames[operation],
        position,
        before: changes.before(position),
        after: changes.after(position),
      };
    }
  }
}

function* noticesOf(event: ChangeEvent, presenter: Presenter, failures: string[]): Generator<Notice> {
  for (const { operation, position, before, after } of rowsOf(event)) {
    let data: string | undefined;
    try {
      data = presenter.data(operation, before, after);
    } catch (error) {
      failures.push(`For ${operation} row ${position}, the template ${describeError(error)}.`);
    }
    if (data !== undefined) yield { operation, data };
  }
}
