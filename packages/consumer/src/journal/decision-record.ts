import { randomUUID } from "node:crypto";
import {
  BoundedLog,
  describeError,
  freshReads,
  rowKeyHash,
  SharedDocument,
  TimeSlice,
  type TypedKey,
  parseStoredItem,
} from "@drasi-agent-router/runtime";
import type { Row } from "@drasi-agent-router/contracts";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";
import { MarkIndex } from "./mark-index.ts";
import type { Fate } from "./outcomes.ts";
import { limits } from "../limits.ts";

export type DecisionSettings = false | { readonly bytesMax: number };

/** What became of one change. It holds no row values. */
export interface Decision {
  readonly queryId: string;
  readonly eventId: string;
  /** When the change arrived. */
  readonly at: number;
  /** Null if it never entered the journal. */
  readonly journalId: number | null;
  readonly keyHashes: readonly string[];
  readonly fate: Fate;
  readonly reason: string;
  readonly isReplay?: boolean | undefined;
}

export interface Rows {
  readonly before?: Row | TypedKey | undefined;
  readonly after?: Row | TypedKey | undefined;
}

/** One item of the log is a list of these. */
type Line = [
  queryId: string,
  eventId: string,
  at: number,
  journalId: number | null,
  fate: Fate,
  reason: string,
  ...keyHashes: string[],
];

const secretFormat = {
  name: "agent's decision secret",
  version: 1,
  schema: z.object({ secret: z.string(), since: z.number() }),
};
const linesPerPage = 500;
const pagesPerRead = 8;
const indexingBounds = { itemsMax: 500, bytesMax: 256 * 1024 };
/** Comes before the reason of a change that a replay sent. */
const replayPrefix = "replay:";

const linesOf = (page: string): Line[] => parseStoredItem("agent's decision record", page);

/** The latest decisions of all replicas. Each writes its own once a second, so a crash may lose that second's. */
export class DecisionRecord {
  readonly #context: AgentContext;
  readonly #log: BoundedLog | undefined;
  #secret = { secret: "", since: 0 };
  #buffer: Line[] = [];
  #cancelTimer: (() => void) | undefined;
  readonly #writeBuffer = freshReads(() => this.#write());
  /** The pages by their event IDs and key hashes. */
  #indexed: { readonly index: MarkIndex; readonly rollbacks: number } | undefined;
  readonly #catchUp = freshReads(() => this.#readNewPages());

  constructor(context: AgentContext, settings: DecisionSettings) {
    this.#context = context;
    if (!settings) return;
    const bounds = { itemsMax: Number.POSITIVE_INFINITY, bytesMax: settings.bytesMax };
    const key = storageKey(context, "decisions");
    this.#log = new BoundedLog({ storage: context.backend, key, name: "agent's decision record", bounds });
  }

  get isOn(): boolean {
    return this.#log !== undefined;
  }

  /** Must come before `hashesOf`. Replicas that race end with one secret. */
  async open(): Promise<void> {
    if (!this.#log || this.#secret.secret) return;
    const { backend } = this.#context;
    const document = new SharedDocument({
      storage: backend,
      key: storageKey(this.#context, "decision-secret"),
      format: secretFormat,
      initial: () => ({ secret: "", since: 0 }),
    });
    this.#secret = await document.update((draft) =>
      // A backend's own randomness can be foretold.
      draft.secret ? draft : Object.assign(draft, { secret: randomUUID(), since: backend.clock.now() }),
    );
  }

  /** Random, and the same for all who share the store. Empty while the record is off. */
  get secret(): string {
    return this.#secret.secret;
  }

  /** One hash, or two for an update that changes the key. The order of the columns makes no difference. */
  hashesOf(columns: readonly string[], { before, after }: Rows): string[] {
    const sorted = columns.toSorted();
    const secret = this.#secret.secret + sorted.join();
    const [a, b] = [after && rowKeyHash(secret, sorted, after), before && rowKeyHash(secret, sorted, before)];
    return (a === b ? [a] : [a, b]).filter((hash) => hash !== undefined);
  }

  note({ queryId, eventId, at, journalId, fate, reason, keyHashes, isReplay }: Decision): void {
    if (!this.#log || this.#buffer.length >= limits.unwrittenDecisionsMax) return;
    this.#buffer.push([queryId, eventId, at, journalId, fate, isReplay ? replayPrefix + reason : reason, ...keyHashes]);
    this.#cancelTimer ??= this.#context.backend.clock.setTimer(limits.decisionsFlushMs, () => void this.flush());
  }

  /** Never rejects: what cannot be written is let go, since no wake depends on it. */
  flush(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    return this.#writeBuffer();
  }

  /**
   * The query's latest decisions that have one of the marks as their event ID or key hash, and when the record begins.
   * It gives all that there are, or at least `countMin`.
   */
  async find(
    queryId: string,
    marks: ReadonlySet<string>,
    countMin: number,
  ): Promise<{ found: Decision[]; since: number }> {
    const found: Decision[] = [];
    if (!this.#log) return { found, since: this.#context.backend.clock.now() };
    const { queue } = this.#log;
    await this.flush();
    const { index, oldestAt } = await this.#catchUp();
    for (const ids = index.find(marks); ids.length > 0 && found.length < countMin; ) {
      const lines = (await queue.read(ids.splice(-pagesPerRead))).flatMap(({ text }) => linesOf(text));
      for (const [query, eventId, at, journalId, fate, reason, ...keyHashes] of lines.reverse()) {
        if (query !== queryId || !(marks.has(eventId) || keyHashes.some((hash) => marks.has(hash)))) continue;
        const isReplay = reason.startsWith(replayPrefix);
        const own = isReplay ? reason.slice(replayPrefix.length) : reason;
        found.push({ queryId, eventId, at, journalId, fate, reason: own, keyHashes, isReplay });
      }
    }
    return { found: found.reverse(), since: (queue.state.evicted > 0 ? oldestAt : undefined) ?? this.#secret.since };
  }

  /** Once `find` has been used, this indexes what is new, so that the next one need not. */
  async keepIndexed(): Promise<void> {
    if (this.#indexed) await this.#catchUp();
  }

  async #readNewPages(): Promise<{ index: MarkIndex; oldestAt: number | undefined }> {
    const { queue } = this.#log as BoundedLog;
    const slice = new TimeSlice(this.#context.backend.clock);
    await queue.refresh();
    if (this.#indexed?.rollbacks !== queue.rollbacks) {
      this.#indexed = { index: new MarkIndex(), rollbacks: queue.rollbacks };
    }
    const { index } = this.#indexed;
    const [oldest] = await queue.scan(-1, { itemsMax: 1, bytesMax: 1 });
    index.dropBefore(oldest?.id ?? Number.POSITIVE_INFINITY);
    for (let pages = await queue.scan(index.lastId, indexingBounds); pages.length > 0; ) {
      for (const { id, text } of pages) {
        index.add(id, new Set(linesOf(text).flatMap(([, eventId, , , , , ...keyHashes]) => [eventId, ...keyHashes])));
      }
      await slice.pauseIfOver();
      pages = await queue.scan(index.lastId, indexingBounds);
    }
    return { index, oldestAt: oldest?.at };
  }

  async #write(): Promise<void> {
    const lines = this.#buffer;
    if (lines.length === 0) return;
    this.#buffer = [];
    const pages = Array.from({ length: Math.ceil(lines.length / linesPerPage) }, (_, page) =>
      JSON.stringify(lines.slice(page * linesPerPage, (page + 1) * linesPerPage)),
    );
    await this.#log?.append(pages).catch((error: unknown) => {
      const fields = { count: lines.length, error: describeError(error) };
      this.#context.log.warn(fields, "Could not record decisions, so explain may not know of them.");
    });
  }
}
