import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Clock, describeError, type Logger } from "@drasi-agent-router/runtime";
import type { z } from "zod";
import { readQueryFiles } from "./query-files.ts";

const lookEveryMs = 1_000;

export interface QueryWatchOptions {
  readonly clock: Clock;
  readonly log: Logger;
  /** Starts to take in a query that is new to this process. Gives false if that needs a restart. */
  subscribe(queryId: string): boolean;
  /** Told after each reload that altered the queries. */
  onChange?(): void;
}

/**
 * A folder's queries, kept in step with its files. It polls, since a ConfigMap volume changes by swapping a link
 * that a watcher of the files never hears of.
 */
export class QueryWatch<Schema extends z.ZodObject> {
  readonly #folder: string;
  readonly #schema: Schema;
  readonly #queries: Map<string, z.output<Schema>>;
  /** A subscription outlives its file, so a query that comes back needs no new one. */
  readonly #subscribed: Set<string>;
  #readStamp: string;
  #cancel: (() => void) | undefined;

  /** Reads the folder, or throws a `ConfigError`. The caller subscribes to the queries that it has now. */
  constructor(folder: string, schema: Schema) {
    this.#folder = folder;
    this.#schema = schema;
    this.#readStamp = stampOf(folder);
    this.#queries = readQueryFiles(folder, schema);
    this.#subscribed = new Set(this.#queries.keys());
  }

  /** Always the same map, sorted by ID. A reload alters it in one step. */
  get queries(): ReadonlyMap<string, z.output<Schema>> {
    return this.#queries;
  }

  start(options: QueryWatchOptions): void {
    this.stop();
    let lastStamp = this.#readStamp;
    const look = (): void => {
      this.#cancel = options.clock.setTimer(lookEveryMs, look);
      const stamp = stampOf(this.#folder);
      // Only a folder that has stood still between two looks is read, so a save in progress removes no query.
      if (stamp === lastStamp && stamp !== this.#readStamp) {
        this.#readStamp = stamp;
        this.#reload(options);
      }
      lastStamp = stamp;
    };
    this.#cancel = options.clock.setTimer(lookEveryMs, look);
  }

  stop(): void {
    this.#cancel?.();
  }

  #reload(options: QueryWatchOptions): void {
    const { log } = options;
    let next: Map<string, z.output<Schema>>;
    try {
      next = readQueryFiles(this.#folder, this.#schema);
      for (const queryId of next.keys()) {
        if (this.#subscribed.has(queryId) || options.subscribe(queryId)) {
          this.#subscribed.add(queryId);
        } else {
          next.delete(queryId);
          log.warn({ queryId }, "A new query is not offered until both this app and its sidecar are restarted.");
        }
      }
    } catch (error) {
      log.error(
        { cause: describeError(error) },
        "Could not reload the query files, so the last good ones stay in use.",
      );
      return;
    }
    const held = this.#queries;
    const added = [...next.keys()].filter((id) => !held.has(id));
    const changed = [...next.keys()].filter((id) => held.has(id) && !isDeepStrictEqual(held.get(id), next.get(id)));
    const removed = [...held.keys()].filter((id) => !next.has(id));
    held.clear();
    for (const [queryId, config] of next) held.set(queryId, config);
    log.info({ added: added.join(), changed: changed.join(), removed: removed.join() }, "Reloaded the query files.");
    if (added.length + changed.length + removed.length > 0) options.onChange?.();
  }
}

/** Differs whenever a query file may have. Where a look fails, the read that follows says why. */
function stampOf(folder: string): string {
  const stampOfFile = (name: string): unknown[] => {
    const stats = statSync(join(folder, name), { throwIfNoEntry: false });
    return [name, stats?.ino, stats?.size, stats?.mtimeMs, stats?.ctimeMs];
  };
  try {
    const names = readdirSync(folder).filter((name) => !name.startsWith("."));
    return JSON.stringify(names.map(stampOfFile));
  } catch (error) {
    return describeError(error);
  }
}
