import { encodeJson } from "@drasi-agent-router/contracts";
import { Attachment, ResultIntake, type ResultTaker } from "@drasi-agent-router/reaction";
import { CodedError, KeyedTurns, type Storage } from "@drasi-agent-router/runtime";
import type { Registry } from "prom-client";
import type { Catalog } from "./catalog.ts";
import { routerKey } from "./delivery/inbox-registry.ts";

/** What Drasi's embedded engine gives a JavaScript reaction. */
export interface QueryResult {
  readonly query_id: string;
  readonly sequence: number | bigint;
  /** RFC 3339. */
  readonly timestamp: string;
  readonly results: readonly unknown[];
}

export interface ResultFeedOptions {
  readonly drasiServer: string | undefined;
  readonly registry: Registry | undefined;
  readonly catalog: Catalog;
  readonly storage: Storage;
  readonly routerId: string;
}

/** The query results that come by no broker: from a Drasi Server, or from an engine in this process. */
export class ResultFeed {
  readonly #catalog: Catalog;
  readonly #taker: ResultTaker;
  readonly #attachment: Attachment | undefined;
  readonly #intakes = new Map<string, ResultIntake>();
  readonly #turns = new KeyedTurns();
  #running: AbortController | undefined;

  /** Throws a `ConfigError` for a bad URL. */
  constructor(taker: ResultTaker, { drasiServer: url, registry, catalog, storage, routerId }: ResultFeedOptions) {
    this.#catalog = catalog;
    this.#taker = taker;
    if (url === undefined) return;
    const storageKey = (queryHash: string): string => routerKey(routerId, "attach", queryHash);
    this.#attachment = new Attachment({ url, queries: catalog, taker, storage, storageKey, registry });
  }

  /** Call at the start, and after each change to the catalog. */
  follow(): void {
    this.#running ??= new AbortController();
    this.#attachment?.follow();
  }

  async take(result: QueryResult): Promise<void> {
    const { query_id: queryId, sequence, timestamp, results } = result;
    const signal = this.#running?.signal;
    if (!signal) throw new CodedError("not_running", "The router is not running, so the result was not routed.");
    if (!this.#catalog.has(queryId)) {
      throw new CodedError("unknown_query", "The result's query_id is not one of the router's queries.");
    }
    const bytes = Buffer.from(encodeJson({ query_id: queryId, sequence, timestamp, results }));
    const intake = this.#intakes.get(queryId) ?? new ResultIntake(queryId, this.#taker);
    this.#intakes.set(queryId, intake);
    const outcome = await this.#turns.run(queryId, () => intake.take(bytes, signal));
    if (outcome.kind === "refused") throw new CodedError(outcome.reason, outcome.detail);
    if (outcome.kind === "deferred")
      throw new CodedError("not_running", "The router stopped while it held the result.");
  }

  /** Each result that `take` was given still gets one try. */
  async stop(): Promise<void> {
    this.#running?.abort();
    this.#running = undefined;
    await Promise.all([this.#attachment?.stop(), this.#turns.settled()]);
  }
}
