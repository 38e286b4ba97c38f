import { type Backend, describeError, sleep } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type GapHandler, gapOf } from "../journal/gap.ts";
import type { Journal } from "../journal/journal.ts";
import { recordGap, type StoredGap } from "../journal/ledger.ts";
import { receiptOf } from "../journal/receipt.ts";
import type { SeenStore } from "../journal/seen-store.ts";
import { limits } from "../limits.ts";
import { HoleWatch } from "../schedule/hole-watch.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import { decodeWork } from "./index-entry.ts";

export interface GapMonitorOptions {
  readonly context: AgentContext;
  readonly settings: { readonly gaps: { readonly delayMs: number }; readonly onGap?: GapHandler | undefined };
  readonly seen: SeenStore;
  readonly intents: IntentStore;
  readonly journal: Journal;
  /** A reader of its own leaves the cached segments of the running wakes alone. */
  readonly openJournal: () => Journal;
  readonly isHealthy: () => boolean;
}

/** One unhealthy agent can hold back the deliveries of all that share its sidecar. */
const healthChecks = new WeakMap<Backend, Set<() => boolean>>();

/** Runs in every replica. It turns the holes that stay open into gaps, and reads nothing while the agent is idle. */
export class GapMonitor {
  readonly #options: GapMonitorOptions;
  readonly #watch: HoleWatch;
  readonly #pollMs: number;
  /** The journal's counts when the ledger was last read. */
  #readAtCounts = "";
  #scanned = { rollbacks: 0, throughId: -1 };
  /** By gap, how long it has been seen to wait for the replica that recorded it to call `onGap`. */
  #unannouncedMs = new Map<number, number>();

  constructor(options: GapMonitorOptions) {
    const { delayMs } = options.settings.gaps;
    this.#options = options;
    this.#watch = new HoleWatch(delayMs);
    this.#pollMs = Math.min(limits.gapPollMsMax, Math.ceil(delayMs / 4));
  }

  /** See `HoleWatch`. */
  arrived(routedAt: number): void {
    this.#watch.arrived(routedAt);
  }

  /** Never rejects. */
  async run(stopping: AbortSignal): Promise<void> {
    const { context, isHealthy } = this.#options;
    const { backend, log } = context;
    const checks = (healthChecks.get(backend) ?? new Set()).add(isHealthy);
    healthChecks.set(backend, checks);
    while ((await sleep(backend.clock, this.#pollMs, stopping), !stopping.aborted)) {
      try {
        if (!this.#watch.isIdle && ![...checks].every((check) => check())) this.#watch.startAgain();
        await this.#poll(stopping);
      } catch (error) {
        this.#watch.startAgain();
        log.warn({ error: describeError(error) }, "Cannot look for gaps just now. Will try again.");
      }
    }
    checks.delete(isHealthy);
  }

  async #poll(stopping: AbortSignal): Promise<void> {
    const { seen, journal, context } = this.#options;
    const { clock } = context.backend;
    const { admitted, waiting } = journal.snapshot;
    const counts = `${admitted} ${waiting}`;
    if (counts !== this.#readAtCounts || !this.#watch.isIdle || this.#unannouncedMs.size > 0) await seen.refresh();
    this.#readAtCounts = counts;
    // Time is counted in polls, so that a process which stood still has not waited.
    this.#watch.update(seen.ledger.runs, { now: clock.now(), waitedMs: this.#pollMs });
    if (this.#watch.due().length > 0) {
      await this.#noteJournal(stopping);
      this.#watch.update(seen.ledger.runs, { now: clock.now(), waitedMs: 0 });
      await this.#reportDue(stopping);
    }
    await this.#announceAbandoned(stopping);
  }

  /** A missing number may be in the journal. One whose change finishes meanwhile is in the ledger by then. */
  async #noteJournal(stopping: AbortSignal): Promise<void> {
    const { seen, journal, openJournal } = this.#options;
    const { rollbacks } = journal;
    if (rollbacks !== this.#scanned.rollbacks) this.#scanned = { rollbacks, throughId: -1 };
    const reader = openJournal();
    await reader.refresh();
    while (!stopping.aborted) {
      const page = await reader.readAfter(this.#scanned.throughId, limits.page);
      const last = page.at(-1);
      if (!last) break;
      for (const { record } of decodeWork(page).changes) seen.note(receiptOf(record.drasidelivery, record.data));
      await seen.flush();
      this.#scanned.throughId = last.id;
    }
    await seen.refresh();
  }

  async #reportDue(stopping: AbortSignal): Promise<void> {
    const { seen, intents, context } = this.#options;
    for (const { token, queryId, incarnation, through } of this.#watch.due()) {
      const isWanted = (await intents.fresh()).get(queryId)?.incarnation === incarnation;
      if (stopping.aborted) return;
      const gap = await seen.update((ledger) => {
        if (isWanted) return recordGap(ledger, token, through, context.backend.clock.now());
        // Once a subscription has ended, its deliveries are discarded without being noted.
        ledger.runs = ledger.runs.filter((run) => run.token !== token);
        return undefined;
      });
      if (gap) await this.#announce(gap, stopping);
    }
  }

  /** The replica that recorded a gap may have died before it could call `onGap`. */
  async #announceAbandoned(stopping: AbortSignal): Promise<void> {
    const gaps = this.#options.seen.queue.state.gaps.filter(({ isAnnounced }) => !isAnnounced);
    const waitedMs = ({ id }: StoredGap): number => this.#unannouncedMs.get(id) ?? 0;
    this.#unannouncedMs = new Map(gaps.map((gap) => [gap.id, waitedMs(gap) + this.#pollMs]));
    for (const gap of gaps) {
      if (waitedMs(gap) > 2 * limits.onGapMsMax && !stopping.aborted) await this.#announce(gap, stopping);
    }
  }

  async #announce(stored: StoredGap, stopping: AbortSignal): Promise<void> {
    const { seen, settings, context } = this.#options;
    const gap = gapOf(stored);
    const { queryId, missed, since, until } = gap;
    context.log.error(
      { reason: "gap", queryId, missed, since, until, replay: `agent.replay(${JSON.stringify(gap.replay)})` },
      "Deliveries that the router sent never came. If the query keeps a history, this replay sends them.",
    );
    const ended = new AbortController();
    const call = (async () => settings.onGap?.(gap))().catch((error: unknown) => {
      // Its message may quote a row.
      context.log.error({ queryId, error: error instanceof Error ? error.name : typeof error }, "onGap threw.");
    });
    const stop = (): void => ended.abort();
    stopping.addEventListener("abort", stop);
    const waiting = sleep(context.backend.clock, stopping.aborted ? 0 : limits.onGapMsMax, ended.signal);
    const hasReturned = await Promise.race([call.then(() => true), waiting.then(() => false)]);
    stopping.removeEventListener("abort", stop);
    stop();
    if (!hasReturned && stopping.aborted) return;
    await seen.update(({ gaps }) => {
      for (const each of gaps) if (each.id === stored.id) each.isAnnounced = true;
    });
  }
}
