import {
  type Alarm,
  CodedError,
  LeaseLost,
  monotonicMs,
  type QueueBounds,
  StorageError,
  sleep,
} from "@drasi-agent-router/runtime";
import { hasNews, type JournalLease, type JournalSnapshot } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { SpendOptions } from "../subscriptions/spend-options.ts";
import type { Audit } from "./audit.ts";
import type { RequestHost } from "./call-requests.ts";
import { JournalWriter } from "./journal-writer.ts";
import { releaseIsolation } from "./process-registry.ts";
import { type HandlerOptions, RunningWakes } from "./running-wakes.ts";
import { Scheduler, type SchedulerOptions } from "./scheduler.ts";
import { TypedRecords } from "./typed-records.ts";

export interface SessionOptions extends SchedulerOptions {
  readonly settings: SchedulerOptions["settings"] &
    HandlerOptions["settings"] & { readonly spend?: SpendOptions | undefined; readonly journal: QueueBounds };
  readonly audit: Audit;
  /** Rung when there may be work. */
  readonly alarm: Alarm;
  /** There can be no other replica, so the store is not polled for what one did. */
  readonly isAlone?: boolean;
}

/** The three steps of stopping, in order. */
export interface Stopping {
  readonly noNewWakes: AbortSignal;
  readonly interrupt: AbortSignal;
  readonly abandon: AbortSignal;
}

export interface SessionStart {
  readonly lease: JournalLease;
  readonly stopping: Stopping;
  readonly upSinceMs: number;
  /** Logs an error that may pass, and waits longer each time. */
  readonly backOff: (error: unknown, failures: number) => Promise<void>;
}

/** How long there is nothing to do, unless the journal has news. */
interface Rest {
  readonly waitMs: number;
  readonly seen: JournalSnapshot;
}

/** The embedded store never waits, so a long run of steps would keep the process from all else. */
const busyMsMax = 20;
/** How soon another replica's change to an intent is noticed. */
const idleMsMax = 5_000;

/**
 * One process's time as the holder of the journal. It alone makes, runs and finishes wakes. All its writes come from one
 * loop, so the index and the stored state never differ between steps.
 */
export class LeaseSession {
  readonly #options: SessionOptions;
  readonly #start: SessionStart;
  readonly #writer: JournalWriter;
  readonly #running: RunningWakes;
  readonly #scheduler: Scheduler;
  #busyMs = 0;
  #emptySinceMs: number | undefined;
  /** When the journal is to be compacted: at a time, or once this many changes have finished. */
  #compaction: { readonly atMs: number; readonly finished: number } | undefined;

  constructor(options: SessionOptions, start: SessionStart) {
    const { observer, alarm } = options;
    const { lease, stopping, upSinceMs } = start;
    this.#options = options;
    this.#start = start;
    const records = this.#newRecords();
    const writer = (this.#writer = new JournalWriter({
      ...options,
      lease,
      records,
      onCompleted: ({ queryId, changes }) => {
        this.#scheduler.index.lanes.get(queryId)?.release(changes);
        if (changes[0].resume) records.waits.open.forget(changes[0].id);
      },
    }));
    const { abandon } = stopping;
    const running = (this.#running = new RunningWakes({
      ...options,
      metrics: observer.metrics,
      requestHost: requestHostOf(options, records),
      abandon,
      onEnded: alarm.ring,
    }));
    this.#scheduler = new Scheduler(options, { writer, running, records, upSinceMs, mayStart: () => !this.#isOver });
  }

  /**
   * Works until the lease ends, the agent stops, or there is nothing to do for a while. Resolves with how long that
   * while is. By the time that it settles, its handlers are done and the lease is released.
   */
  async run(): Promise<number> {
    const { alarm, context, fingerprints, journal } = this.#options;
    const { lease, stopping } = this.#start;
    const running = this.#running;
    const onLeaseEnded = (): void => (running.leaseEnded(), alarm.ring());
    const onInterrupt = (): void => running.interrupt();
    lease.ended.addEventListener("abort", onLeaseEnded);
    stopping.interrupt.addEventListener("abort", onInterrupt);
    let rest: Rest | undefined;
    try {
      await this.#writer.takeOver();
      await fingerprints.catchUp();
      rest = await this.#work();
    } finally {
      await this.#finishCalls();
      lease.ended.removeEventListener("abort", onLeaseEnded);
      stopping.interrupt.removeEventListener("abort", onInterrupt);
      releaseIsolation(context.backend, running);
      await Promise.all([running.audited(), lease.release()]);
    }
    // Another replica may have admitted a change since the last step, and left it to this holder.
    return rest && !hasNews(rest.seen, journal.snapshot) ? rest.waitMs : 0;
  }

  #newRecords(): TypedRecords {
    const { context, journal, screener, policies, settings, alarm } = this.#options;
    const sources = {
      context,
      journal,
      screener,
      keyOf: (queryId: string) => policies.keyOf(queryId),
      keepsRecentChanges: settings.onResume !== undefined,
      latestWaiting: (queryId: string, key: string) =>
        this.#scheduler.index.lanes.get(queryId)?.queue.changesOf(key).at(-1)?.id,
      ended: this.#start.lease.ended,
      onNews: alarm.ring,
    };
    return new TypedRecords(sources, settings.pacing.wakesPeriodMs);
  }

  get #isOver(): boolean {
    return this.#start.lease.ended.aborted || this.#start.stopping.noNewWakes.aborted;
  }

  async #work(): Promise<Rest | undefined> {
    for (let failures = 0; !this.#isOver; ) {
      try {
        const beganMs = this.#writer.moment().nowMs;
        await this.#storeResults();
        const compactInMs = await this.#compactIfDue();
        const seen = this.#options.journal.snapshot;
        const waitMs = Math.min(await this.#scheduler.step(), compactInMs);
        failures = 0;
        const keepMs = this.#keepLeaseMs(waitMs);
        if (keepMs <= 0) return { waitMs, seen };
        await this.#yieldIfBusy(beganMs);
        if (waitMs > 0) await this.#idle(Math.min(waitMs, keepMs), seen);
      } catch (error) {
        if (endsSession(error)) throw error;
        await this.#start.backOff(error, ++failures);
        if (failures === 2 && (error as CodedError).code === "corrupt") await this.#repair();
      }
    }
    return undefined;
  }

  async #storeResults(): Promise<void> {
    const { ended } = this.#running;
    while (ended.length > 0) this.#running.forget(ended.splice(0, await this.#writer.storeResults(ended)));
  }

  /** A store that is down is waited for, unless the agent must stop. If a result is lost, its wake runs again. */
  async #finishCalls(): Promise<void> {
    const { alarm, context } = this.#options;
    const { interrupt } = this.#start.stopping;
    while (this.#running.size > 0) {
      const { ended } = this.#running;
      try {
        if (ended.length === 0) await alarm.wait(Number.POSITIVE_INFINITY);
        else await this.#storeResults();
      } catch (error) {
        const mayPass = error instanceof StorageError && error.code === "unavailable" && !interrupt.aborted;
        if (mayPass) await sleep(context.backend.clock, limits.peerPollMs, interrupt);
        else this.#running.forget(ended);
      }
    }
  }

  /** An agent with nothing to do holds no lease. A long journal is costly to read again, so that keeps it. */
  #keepLeaseMs(waitMs: number): number {
    const { journal, context } = this.#options;
    const [{ entries }, nowMs] = [journal.snapshot, monotonicMs(context.backend.clock)];
    this.#emptySinceMs = entries === 0 ? (this.#emptySinceMs ?? nowMs) : undefined;
    if (this.#emptySinceMs !== undefined) return this.#emptySinceMs + limits.leaseLingerMs - nowMs;
    const mayRelease = this.#running.size === 0 && entries <= limits.unheldChangesMax && waitMs > idleMsMax;
    // After the clock is set back, only this index knows how long a change has waited.
    return mayRelease && this.#scheduler.index.latestAt <= context.backend.clock.now() ? 0 : Number.POSITIVE_INFINITY;
  }

  /** Entries that are about to finish are not worth moving, so it waits a little. Gives how long is left. */
  async #compactIfDue(): Promise<number> {
    const { lease } = this.#start;
    const { nowMs } = this.#writer.moment();
    const { admitted, entries, state } = this.#options.journal.snapshot;
    const finished = admitted + state.records.appended - entries;
    const due = { atMs: nowMs + limits.compactionDelayMs, finished: finished + limits.compactionDelayChanges };
    this.#compaction = lease.needsCompaction ? (this.#compaction ?? due) : undefined;
    if (!this.#compaction) return Number.POSITIVE_INFINITY;
    if (nowMs < this.#compaction.atMs && finished < this.#compaction.finished) return this.#compaction.atMs - nowMs;
    for (let beganMs = nowMs; !this.#isOver && (await lease.compact()); beganMs = this.#writer.moment().nowMs) {
      await this.#yieldIfBusy(beganMs);
    }
    this.#compaction = undefined;
    return Number.POSITIVE_INFINITY;
  }

  /** A document can go missing if the store goes back just as it is deleted. Its changes had then been finished. */
  async #repair(): Promise<void> {
    const count = await this.#start.lease.repair().catch(() => 0);
    if (count > 0) throw new CodedError("broken_invariant", `The store has lost ${count} of the journal's changes.`);
  }

  /** Waits for the time, for something to happen in this process, or for another replica to admit, pause or resume. */
  async #idle(waitMs: number, seen: JournalSnapshot): Promise<void> {
    const { journal, alarm, context, isAlone } = this.#options;
    if (isAlone) return alarm.wait(waitMs).then(() => {});
    const { clock } = context.backend;
    const untilMs = monotonicMs(clock) + Math.min(waitMs, idleMsMax);
    while (!hasNews(seen, journal.snapshot)) {
      const leftMs = Math.ceil(untilMs - monotonicMs(clock));
      const wasRung = await alarm.wait(Math.min(limits.peerPollMs, leftMs));
      if (wasRung || leftMs <= limits.peerPollMs) break;
      await journal.refresh();
    }
  }

  async #yieldIfBusy(stepBeganMs: number): Promise<void> {
    const { clock } = this.#options.context.backend;
    this.#busyMs += monotonicMs(clock) - stepBeganMs;
    if (this.#busyMs < busyMsMax) return;
    this.#busyMs = 0;
    await sleep(clock, 0);
  }
}

/** Open waits may take a quarter of the journal, so that there is always room for the changes that end them. */
function requestHostOf({ context, settings, intents, policies }: SessionOptions, { waits }: TypedRecords): RequestHost {
  const { itemsMax, bytesMax } = settings.journal;
  return {
    hasOnResume: settings.onResume !== undefined,
    now: () => context.backend.clock.now(),
    keyOf: (queryId) => (intents.latest.has(queryId) ? policies.keyOf(queryId) : undefined),
    hasRoomFor: (count) => waits.open.size + count <= itemsMax / 4 && waits.open.bytes <= bytesMax / 4,
  };
}

/** After any other error, the same step can be tried again. */
function endsSession(error: unknown): boolean {
  if (error instanceof StorageError) return false;
  return error instanceof LeaseLost || !(error instanceof CodedError) || error.code === "broken_invariant";
}
