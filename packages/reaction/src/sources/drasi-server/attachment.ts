import { hash } from "node:crypto";
import { backoffMs, describeError, monotonicMs, type Storage, sleep } from "@drasi-agent-router/runtime";
import { Counter, Gauge, type Registry } from "prom-client";
import type { SqlSettings } from "../../queries/sql-settings.ts";
import { type ResultTaker, reportGap } from "../result-taker.ts";
import { StoredPosition } from "./position.ts";
import { ReplayReader } from "./replay.ts";
import { readResultStream } from "./result-stream.ts";
import { type ServerAddress, serverAddress } from "./server-address.ts";

export interface AttachmentOptions {
  readonly url: string;
  /** It attaches to those that have no `sql`. */
  readonly queries: ReadonlyMap<string, SqlSettings>;
  readonly taker: ResultTaker;
  readonly storage: Storage;
  /** Where a query's position is stored. */
  readonly storageKey: (queryHash: string) => string;
  readonly registry: Registry | undefined;
  /**
   * Rows that were read from the server since that moment of `monotonicMs` do not line up with the results handed on.
   * They lack what a first attach skipped, or already had what a replay has just brought.
   */
  readonly onReadsOutdated?: (queryId: string, sinceMs: number) => void;
}

const reconnectBackoff = { initialMs: 250, maxMs: 15_000 };

/** Keeps one stream open to a Drasi Server for each query. */
export class Attachment {
  readonly #options: AttachmentOptions;
  readonly #address: ServerAddress;
  readonly #taker: ResultTaker;
  readonly #streams = new Map<string, AbortController>();
  /** Also those of removed queries that are still finishing a result. */
  readonly #running = new Set<Promise<void>>();
  readonly #connected: Gauge;
  readonly #gaps: Counter;

  /** Throws a `ConfigError` for a bad URL. */
  constructor(options: AttachmentOptions) {
    this.#options = options;
    this.#address = serverAddress(options.url);
    const shared = { labelNames: ["query"], registers: options.registry ? [options.registry] : [] };
    this.#connected = new Gauge({ name: "drasi_attach_connected", help: "1 while the stream is open.", ...shared });
    this.#gaps = new Counter({ name: "drasi_attach_gaps_total", help: "Times that changes may be lost.", ...shared });
    const onGap = (queryId: string): void => {
      this.#gaps.inc({ query: queryId });
      options.taker.onGap(queryId);
    };
    this.#taker = { ...options.taker, onGap };
  }

  /** Call at the start, and after each change to the queries. It does not wait for the server. */
  follow(): void {
    const wanted = new Set([...this.#options.queries].filter(([, { sql }]) => sql === undefined).map(([id]) => id));
    for (const queryId of this.#streams.keys()) if (!wanted.has(queryId)) this.#detach(queryId);
    for (const queryId of wanted) {
      if (this.#streams.has(queryId)) continue;
      const stream = new AbortController();
      this.#streams.set(queryId, stream);
      const running: Promise<void> = this.#attach(queryId, stream.signal).finally(() => this.#running.delete(running));
      this.#running.add(running);
    }
  }

  async stop(): Promise<void> {
    for (const queryId of this.#streams.keys()) this.#detach(queryId);
    await Promise.all(this.#running);
  }

  #detach(queryId: string): void {
    this.#streams.get(queryId)?.abort();
    this.#streams.delete(queryId);
    this.#connected.remove({ query: queryId });
  }

  async #attach(queryId: string, signal: AbortSignal): Promise<void> {
    const { storage, storageKey } = this.#options;
    // The host is left out, so that a server can move without a gap. Each instance numbers its own results.
    const key = storageKey(hash("sha256", `${this.#address.instance}/${queryId}`).slice(0, 24));
    const position = new StoredPosition({ storage, key, log: this.#taker.log, queryId });
    this.#gaps.inc({ query: queryId }, 0);
    this.#connected.set({ query: queryId }, 0);
    await this.#load(queryId, position, signal);
    await this.#keepOpen(queryId, position, signal);
    await position.close();
  }

  /** To attach without the position would skip, with no sign, all that happened since it was stored. */
  async #load(queryId: string, position: StoredPosition, signal: AbortSignal): Promise<void> {
    const { clock, random, log } = this.#taker;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        return await position.load();
      } catch (error) {
        log.error(
          { queryId, cause: describeError(error) },
          "Could not read a query's position, so it is not attached.",
        );
        await sleep(clock, backoffMs(reconnectBackoff, failures, random), signal);
      }
    }
  }

  async #keepOpen(queryId: string, position: StoredPosition, signal: AbortSignal): Promise<void> {
    const taker = this.#taker;
    const { clock, random, log } = taker;
    let shutAtMs = Number.NEGATIVE_INFINITY;
    const outdateReads = (): void => this.#options.onReadsOutdated?.(queryId, shutAtMs);
    for (let failures = 0; !signal.aborted; ) {
      let open: { readonly reader: ReplayReader; readonly sinceMs: number } | undefined;
      const onOpen = (attachedAtMs: number): ReplayReader => {
        if (!position.current) outdateReads();
        const reader = new ReplayReader({ queryId, taker, position, attachedAtMs, onCaughtUp: outdateReads });
        open = { reader, sinceMs: monotonicMs(clock) };
        this.#connected.set({ query: queryId }, 1);
        log.info({ queryId }, "Attached to Drasi Server.");
        return reader;
      };
      const cause = await readResultStream(this.#address.urlOf(queryId, "attach"), { clock, signal, onOpen });
      open?.reader.close();
      if (signal.aborted) return;
      this.#connected.set({ query: queryId }, 0);
      if (open) {
        shutAtMs = monotonicMs(clock);
        log.warn({ queryId, cause }, "Detached from Drasi Server. Trying again.");
      } else if (!position.current && failures === 0) {
        // The first attach will skip whatever happens until then.
        reportGap(taker, queryId, cause);
      } else {
        log.warn({ queryId, failures, cause }, "Could not attach to Drasi Server. Trying again.");
      }
      // A server that accepts and at once hangs up is asked less and less often, like one that refuses.
      const hasLasted = open !== undefined && shutAtMs - open.sinceMs >= reconnectBackoff.maxMs;
      failures = hasLasted ? 1 : failures + 1;
      await sleep(clock, backoffMs(reconnectBackoff, failures, random), signal);
    }
  }
}
