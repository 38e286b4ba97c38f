import { hash } from "node:crypto";
import { Subscriber } from "@drasi-agent-router/contracts";
import { type DocumentFormat, type Logger, SharedDocument, type Storage } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { reportRollback } from "../rollback-report.ts";

export interface RegistryEntry {
  readonly inbox: string;
  readonly subscriber: Subscriber;
  /** The highest generation of the inbox's queue that any writer has registered. */
  generation: number;
}

interface Shard {
  entries: RegistryEntry[];
}

/** Each holds about 5,000 inboxes. */
const shardCount = 16;

const format: DocumentFormat<Shard> = {
  name: "inbox registry",
  version: 1,
  schema: z.object({ entries: z.array(z.object({ inbox: z.string(), subscriber: Subscriber, generation: z.int() })) }),
};

export function routerKey(
  routerId: string,
  kind: "outboxes" | "outbox" | "dead-inboxes" | "dead" | "sql" | "attach" | "rows" | "routed",
  part: string | number,
): string {
  return `drasi-agent-router:${kind}:${hash("sha256", routerId).slice(0, 32)}:${part}`;
}

/** Stores cannot list keys, so an inbox is entered here before a queue of its own is written. */
export class InboxRegistry {
  readonly #shards: SharedDocument<Shard>[];

  constructor(
    { storage, routerId, log }: { storage: Storage; routerId: string; log: Logger },
    kind: "outboxes" | "dead-inboxes",
  ) {
    this.#shards = Array.from({ length: shardCount }, (_, index) => {
      let latest: readonly RegistryEntry[] = [];
      return new SharedDocument<Shard>({
        storage,
        key: routerKey(routerId, kind, index),
        format,
        initial: () => ({ entries: [] }),
        onContent: ({ entries }) => void (latest = entries),
        onRollback: () => reportRollback(log, "inbox registry"),
        // An extra entry only costs a read of an empty queue. A missing one would strand that queue's deliveries.
        planRepair() {
          const known = latest;
          return (shard) => addEntries(shard, known);
        },
      });
    });
  }

  /** Also stores again any entries that the store has lost. */
  async list(): Promise<RegistryEntry[]> {
    const shards = await Promise.all(this.#shards.map((shard) => shard.read()));
    for (const shard of this.#shards) if (shard.needsRepair) await shard.update(() => {});
    return shards.flatMap(({ entries }) => entries);
  }

  enter(entry: RegistryEntry): Promise<void> {
    return this.#shardOf(entry.inbox).update((shard) => addEntries(shard, [entry]));
  }

  /** Removes the inbox, unless someone has entered it for this generation or a later one. */
  leave(inbox: string, openGeneration: number): Promise<void> {
    return this.#shardOf(inbox).update((shard) => {
      shard.entries = shard.entries.filter((entry) => entry.inbox !== inbox || entry.generation >= openGeneration);
    });
  }

  #shardOf(inbox: string): SharedDocument<Shard> {
    return this.#shards[Number.parseInt(hash("sha256", inbox).slice(0, 2), 16) % shardCount] as SharedDocument<Shard>;
  }
}

function addEntries({ entries }: Shard, added: readonly RegistryEntry[]): void {
  const byInbox = new Map(entries.map((entry) => [entry.inbox, entry]));
  for (const entry of added) {
    const found = byInbox.get(entry.inbox);
    if (found) found.generation = Math.max(found.generation, entry.generation);
    else entries.push({ ...entry });
  }
}
