import { encodeJson } from "@drasi-agent-router/contracts";
import { groupWeightMax, weightOf } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Finished, Journal } from "../journal/journal.ts";
import { encodeCurrentRow } from "../journal/record.ts";
import {
  decodeTypedRecord,
  type Ending,
  encodeTypedRecord,
  type ResumeRecord,
  resumeOf,
  type WaitRecord,
  type Watch,
  watchKeysOf,
} from "../journal/typed-record.ts";
import type { TypedEntry } from "../journal/typed-record-reader.ts";
import { limits } from "../limits.ts";
import { standingOf } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { rowChangeOf } from "./changes.ts";
import type { ReadChange } from "./index-entry.ts";
import { type OpenWait, OpenWaits } from "./open-waits.ts";
import { type HeardChange, RecentChanges } from "./recent-changes.ts";
import { RowChecks } from "./row-checks.ts";
import type { Screener } from "./screener.ts";
import { WaitMatcher } from "./wait-matcher.ts";

export interface WaitSources {
  readonly context: AgentContext;
  readonly journal: Journal;
  readonly screener: Screener;
  readonly keyOf: (queryId: string) => readonly string[] | undefined;
  readonly keepsRecentChanges: boolean;
  /** The journal ID of the latest waiting change that has this key in its lane. */
  readonly latestWaiting: (queryId: string, laneKey: string) => number | undefined;
  /** The lease's. */
  readonly ended: AbortSignal;
  readonly onNews: () => void;
}

/** An outcome that is ready to be written. */
export interface WaitEnd {
  readonly wait: OpenWait;
  readonly finished: Finished;
}

/** The holder's view of the open waits and approvals. It finds how each ends, and leaves the writing to its caller. */
export class Waits {
  readonly open: OpenWaits = new OpenWaits();
  readonly checks: RowChecks;
  readonly #sources: WaitSources;
  readonly #matcher: WaitMatcher;
  readonly #recent = new RecentChanges();
  /** By request, what is decided and not yet written. One whose subscription has ended gets no resume. */
  readonly #endings = new Map<string, Ending | "discarded">();
  /** By incarnation, the query of each subscription that has asked. */
  readonly #askers = new Map<string, string>();

  constructor(sources: WaitSources) {
    const { context, ended, screener, onNews } = sources;
    this.#sources = sources;
    this.#matcher = new WaitMatcher(screener, context.inbox);
    this.checks = new RowChecks({
      context,
      ended,
      isWanted: ({ requestId }) => this.open.get(requestId) !== undefined && !this.#endings.has(requestId),
      onRow: (wait, json) => this.#hearCurrentRow(wait, json),
      onChecked: onNews,
    });
  }

  get hasEndings(): boolean {
    return this.#endings.size > 0;
  }

  /** Indexes a record, and checks it against what came before it. It may be called again after a rejection. */
  async take(entry: TypedEntry<WaitRecord | ResumeRecord>): Promise<void> {
    const { journal, latestWaiting } = this.#sources;
    const { watch } = entry.record;
    if (watch?.where !== undefined) await this.#matcher.loadCel();
    // Behind a long backlog, an approval's row may have changed too long ago to be among the recent changes.
    const latestId = watch?.row && latestWaiting(watch.queryId, watch.row.laneKey);
    const waiting = latestId === undefined ? [] : await journal.read([latestId]);
    const wait = this.open.take(entry);
    if (wait) this.#askers.set(wait.incarnation, wait.queryId);
    if (!wait || !watch) return;
    for (const change of [...this.#recent.after(watch.afterId, watch.key), ...waiting]) this.#hear(wait, change);
    if (wait.kind !== "resume" && wait.id > journal.snapshot.state.checkedId) this.checks.add(wait);
  }

  /**
   * What to store for a call's requests. One that a change has ended already is stored as its resume, while those fit in
   * the write: that change may have left the journal, and the next holder would not know of it.
   */
  async recordsFor(requests: ReadonlyMap<string, string>): Promise<string[]> {
    // A change that is handled again may ask for an approval that is still open.
    const texts = [...requests].flatMap(([id, text]) => (this.open.get(id) ? [] : text));
    let room = texts.reduce<number>((left, text) => left - weightOf(text), limits.requestsWeightMax);
    for (const [index, text] of texts.entries()) {
      const ending = await this.#recentEnding(decodeTypedRecord(text) as WaitRecord);
      const resume = ending ? successorOf(text, ending) : text;
      const added = weightOf(resume) - weightOf(text);
      if (added <= room) [texts[index], room] = [resume, room - added];
    }
    return texts;
  }

  /** Is given each change once, in the journal's order, after every record that came before it. */
  hear(changes: readonly ReadChange[], view: { intents: Intents; policies: ReadonlyMap<string, Policy> }): void {
    const { keyOf, keepsRecentChanges, screener } = this.#sources;
    if (!keepsRecentChanges && this.open.size === 0) return;
    for (const { entry, record } of changes) {
      const { queryId } = record.data.event.payload.source;
      const [columns, policy, rows] = [keyOf(queryId), view.policies.get(queryId), rowChangeOf(record, record)];
      if (!columns || view.intents.get(queryId)?.incarnation !== record.data.subscriptionIncarnation) continue;
      const { id, at, text } = entry;
      // The filters of a subscription that wakes say what wakes it, and those of any other what is heard.
      if (policy && !policy.wakes && screener.filter(queryId, policy, rows, [text, text])) continue;
      const keys = watchKeysOf(queryId, columns, rows);
      if (keepsRecentChanges) this.#recent.add({ id, at, text, keys });
      for (const key of keys) for (const wait of this.open.watching(key)) this.#hear(wait, entry);
    }
  }

  /** Call it once every change has been heard, so that one which came in time goes before the timeout. */
  endOverdue(now: number): void {
    for (const { requestId } of this.open.takeOverdue(now)) {
      if (!this.#endings.has(requestId)) this.#endings.set(requestId, { outcome: "timeout" });
    }
  }

  /** Ends the requests of subscriptions that have ended. */
  endOrphans(intents: Intents): void {
    for (const [incarnation, queryId] of this.#askers) {
      if (standingOf(intents.get(queryId), incarnation, undefined) !== "stale_incarnation") continue;
      this.#askers.delete(incarnation);
      for (const wait of this.open.all()) {
        if (wait.incarnation === incarnation) this.#endings.set(wait.requestId, "discarded");
      }
    }
  }

  /**
   * As many outcomes as fit in one write. An ending stays until its request is no longer open, since a person may have
   * approved it just before that write.
   */
  async nextEnds(hasStarted: (resumeId: number) => boolean): Promise<WaitEnd[]> {
    const due: { wait: OpenWait; ending: Ending | "discarded" }[] = [];
    for (const [requestId, ending] of this.#endings) {
      const wait = this.open.get(requestId);
      const isTooLate = wait?.kind === "resume" && (!isRowChange(ending) || hasStarted(wait.id));
      if (!wait || isTooLate) this.#endings.delete(requestId);
      else if (due.push({ wait, ending }) === limits.page.itemsMax) break;
    }
    const entries = await this.#sources.journal.read(due.map(({ wait }) => wait.id));
    const texts = new Map(entries.map(({ id, text }) => [id, text]));
    const ends: WaitEnd[] = [];
    let weight = 0;
    for (const { wait, ending } of due) {
      const { id, bytes, kind } = wait;
      const text = texts.get(id);
      const successor = text === undefined || ending === "discarded" ? undefined : successorOf(text, ending);
      weight += successor === undefined ? 0 : weightOf(successor);
      if (weight > groupWeightMax && ends.length > 0) break;
      ends.push({ wait, finished: { id, bytes, fate: kind === "resume" ? "merged" : kind, successor } });
    }
    return ends;
  }

  async #recentEnding({ watch, expiresAt }: WaitRecord): Promise<Ending | undefined> {
    if (!watch) return undefined;
    if (watch.where !== undefined) await this.#matcher.loadCel();
    for (const change of this.#recent.after(watch.afterId, watch.key)) {
      const ending = this.#matcher.endingOf({ id: Number.POSITIVE_INFINITY, watch, expiresAt }, change);
      if (ending) return ending;
    }
    return undefined;
  }

  #hear(wait: OpenWait, change: HeardChange): void {
    const known = this.#endings.get(wait.requestId);
    if (known && (known === "discarded" || known.outcome !== "timeout" || wait.kind === "wait")) return;
    const ending = this.#matcher.endingOf(wait, change);
    if (ending) this.#endings.set(wait.requestId, ending);
  }

  #hearCurrentRow(wait: OpenWait, json: string | undefined): void {
    const { routerId, backend } = this.#sources.context;
    const { queryId, cells, row } = wait.watch as Watch;
    if (json === undefined && !row) return;
    const found = { routerId, incarnation: wait.incarnation, queryId, sequence: 0, position: 0, name: wait.requestId };
    const at = backend.clock.now();
    const text =
      json === undefined
        ? encodeCurrentRow({ ...found, at, json: encodeJson(cells) }, "d")
        : encodeCurrentRow({ ...found, at, json }, "i", "resync");
    if (this.open.get(wait.requestId)) this.#hear(wait, { text });
  }
}

function isRowChange(ending: Ending | "discarded"): boolean {
  return ending !== "discarded" && ending.outcome === "row_changed";
}

function successorOf(text: string, ending: Ending): string {
  return encodeTypedRecord(resumeOf(decodeTypedRecord(text) as WaitRecord | ResumeRecord, ending));
}
