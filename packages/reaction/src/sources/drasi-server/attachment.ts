import { backoffMs, sleep } from "@drasi-agent-router/runtime";
import { Counter, Gauge, type Registry } from "prom-client";
import { tooLarge } from "../../intake/refusal.ts";
import type { SqlSettings } from "../../queries/sql-settings.ts";
import type { ResultTaker } from "../result-taker.ts";
import { ResultIntake } from "./result-intake.ts";
import { readResultStream } from "./result-stream.ts";
import { type ServerUrls, serverUrls } from "./server-address.ts";

export interface AttachmentOptions extends ResultTaker {
  readonly url: string;
  /** It attaches to those that have no `sql`. */
  readonly queries: ReadonlyMap<string, SqlSettings>;
  readonly registry: Registry | undefined;
  /** The stream has opened, for the first time or again. It has none of the changes before now. */
  onAttached?(queryId: string): void;
}

const reconnectBackoff = { initialMs: 250, maxMs: 15_000 };

/** Keeps one stream open to a Drasi Server for each query. */
export class Attachment {
  readonly #options: AttachmentOptions;
  readonly #urls: ServerUrls;
  readonly #streams = new Map<string, AbortController>();
  /** Also those of removed queries that are still finishing a result. */
  readonly #running = new Set<Promise<void>>();
  readonly #connected: Gauge;
  readonly #gaps: Counter;

  /** Throws a `ConfigError` for a bad URL. */
  constructor(options: AttachmentOptions) {
    this.#options = options;
    this.#urls = serverUrls(options.url);
    const shared = { labelNames: ["query"], registers: options.registry ? [options.registry] : [] };
    this.#connected = new Gauge({ name: "drasi_attach_connected", help: "1 while the stream is open.", ...shared });
    this.#gaps = new Counter({ name: "drasi_attach_gaps_total", help: "Times that changes may be lost.", ...shared });
  }

  /** Call at the start, and after each change to the queries. It does not wait for the server. */
  follow(): void {
    const wanted = new Set([...this.#options.queries].filter(([, { sql }]) => sql === undefined).map(([id]) => id));
    for (const queryId of this.#streams.keys()) if (!wanted.has(queryId)) this.#detach(queryId);
    for (const queryId of wanted) {
      if (this.#streams.has(queryId)) continue;
      const stream = new AbortController();
      this.#streams.set(queryId, stream);
      const running: Promise<void> = this.#keepAttached(queryId, stream.signal).finally(() =>
        this.#running.delete(running),
      );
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

  async #keepAttached(queryId: string, signal: AbortSignal): Promise<void> {
    const options = this.#options;
    const { clock, random, log } = options;
    const labels = { query: queryId };
    const onGap = (): void => {
      this.#gaps.inc(labels);
      options.onGap(queryId);
    };
    const intake = new ResultIntake(queryId, { ...options, onGap });
    const onData = (data: Buffer): Promise<unknown> => intake.take(data, signal);
    this.#gaps.inc(labels, 0);
    this.#connected.set(labels, 0);
    for (let failures = 0; !signal.aborted; ) {
      let openedAt: number | undefined;
      const onOpen = (): void => {
        openedAt = clock.now();
        this.#connected.set(labels, 1);
        log.info({ queryId }, "Attached to Drasi Server.");
        options.onAttached?.(queryId);
      };
      const end = await readResultStream(this.#urls(queryId, "attach"), { clock, signal, onOpen, onData });
      if (signal.aborted) return;
      this.#connected.set(labels, 0);
      // An outage is one gap, however many attempts it takes.
      if (openedAt !== undefined || failures === 0) intake.gap(end.message);
      else log.warn({ queryId, failures, cause: end.message }, "Could not attach to Drasi Server. Trying again.");
      if (end.code === "too_large") await options.onRefusal(queryId, tooLarge, undefined);
      // A server that accepts and at once hangs up is asked less and less often, like one that refuses.
      const hasLasted = openedAt !== undefined && clock.now() - openedAt >= reconnectBackoff.maxMs;
      failures = hasLasted ? 1 : failures + 1;
      await sleep(clock, backoffMs(reconnectBackoff, failures, random), signal);
    }
  }
}
