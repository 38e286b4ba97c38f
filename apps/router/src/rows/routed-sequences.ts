import { hash } from "node:crypto";
import { operations, type PackedEvent } from "@drasi-agent-router/reaction";
import { type DocumentFormat, SharedDocument, type Storage } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { routerKey } from "../delivery/inbox-registry.ts";

/** Both are plain decimals. */
interface Routed {
  sequence: string;
  sourceTimeMs: string;
}

const decimal = z.string().regex(/^\d+$/);
const routedFormat: DocumentFormat<Routed> = {
  name: "highest routed sequence of a query",
  version: 1,
  schema: z.object({ sequence: decimal, sourceTimeMs: decimal }),
};

/** A broker may reorder events by less than this. */
const reorderingMax = 256n;

/** The highest sequence of each query that any replica has begun to route, since Drasi last began its count. */
export class RoutedSequences {
  readonly #routerId: string;
  readonly #storage: Storage;
  readonly #documents = new Map<string, SharedDocument<Routed>>();

  constructor(routerId: string, storage: Storage) {
    this.#routerId = routerId;
    this.#storage = storage;
  }

  async highest(queryId: string): Promise<bigint> {
    return BigInt((await this.#documentOf(queryId).read()).sequence);
  }

  /** Events that arrive together share one write, and leave in the order in which they came. */
  note(event: PackedEvent): Promise<void> {
    const { sequence, sourceTimeMs } = event;
    return this.#documentOf(event.queryId).update((routed) => {
      if (event.kind === "control") {
        const beginsAgain = event.signal === "bootstrapStarted" || event.signal === "deleted";
        if (beginsAgain && BigInt(sourceTimeMs) >= BigInt(routed.sourceTimeMs)) routed.sequence = "0";
      } else if (operations.some((operation) => event.changes[operation].length > 0)) {
        const behind = BigInt(routed.sequence) - BigInt(sequence);
        const isNewer = BigInt(sourceTimeMs) > BigInt(routed.sourceTimeMs);
        // Far behind yet newer than all before it, the count has begun again.
        if (behind < 0n || (behind >= reorderingMax && isNewer)) routed.sequence = sequence;
        if (isNewer) routed.sourceTimeMs = sourceTimeMs;
      }
    });
  }

  #documentOf(queryId: string): SharedDocument<Routed> {
    const document =
      this.#documents.get(queryId) ??
      new SharedDocument({
        storage: this.#storage,
        key: routerKey(this.#routerId, "routed", hash("sha256", queryId).slice(0, 24)),
        format: routedFormat,
        initial: () => ({ sequence: "0", sourceTimeMs: "0" }),
      });
    this.#documents.set(queryId, document);
    return document;
  }
}
