import type { DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { isLastPage } from "../journal/journal.ts";
import { doneLoadsOf } from "../journal/row-loads.ts";
import { limits } from "../limits.ts";
import type { KeyCaps } from "../schedule/key-caps.ts";
import { type Moment, wallTime } from "../schedule/lane.ts";
import { sharingLaneCount } from "../schedule/lane-state.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import { lastOf } from "../schedule/pending-change.ts";
import { type PlanInput, Planner } from "../schedule/plan.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import type { Policies } from "../subscriptions/policy.ts";
import { HeldChanges } from "./held-changes.ts";
import { type IndexSources, JournalIndex, type SubscriptionView } from "./journal-index.ts";
import type { JournalWriter } from "./journal-writer.ts";
import type { LaneReporter } from "./lane-reporter.ts";
import { MergedFilter } from "./merged-filter.ts";
import { PlanWriter } from "./plan-writer.ts";
import { releaseIsolation, takeIsolation } from "./process-registry.ts";
import type { RunningWakes } from "./running-wakes.ts";
import { sweepLanes } from "./stale-sweeper.ts";
import type { TypedRecords } from "./typed-records.ts";

export interface SchedulerOptions extends IndexSources {
  readonly context: AgentContext;
  readonly settings: IndexSources["settings"] & { readonly pacing: Pacing; readonly retry: Retry };
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly keyCaps: KeyCaps;
  readonly reporter: LaneReporter;
  readonly deadLetters: DeadLetters;
}

export interface SessionTerms {
  readonly writer: JournalWriter;
  readonly running: RunningWakes;
  readonly records: TypedRecords;
  /** When this process began to be up, or took over from a dead holder, on the monotonic clock. */
  readonly upSinceMs: number;
  readonly mayStart: () => boolean;
}

/** One reading of the journal up to where it ended when that reading began. */
interface Pass {
  /** How many more entries are read before a plan is made, even if others keep coming. */
  toRead: number;
  readonly doneLoads: string;
  /** The waits that run out by this time may end, since the pass has all that any replica admitted until then. */
  readonly overdueBy: number;
}

type WholeView = SubscriptionView & Pick<Pass, "overdueBy">;

/** The holder's steps from the journal to a running wake: read, plan, store, start. Call one method at a time. */
export class Scheduler {
  readonly index: JournalIndex;
  readonly #options: SchedulerOptions;
  readonly #session: SessionTerms;
  readonly #planWriter: PlanWriter;
  readonly #mergedFilter: MergedFilter;
  readonly #staleFilter: MergedFilter;
  readonly #held = new HeldChanges();
  #pass: Pass | undefined;
  /** The stored wakes have been checked against the whole index. */
  #hasChecked = false;

  constructor(options: SchedulerOptions, session: SessionTerms) {
    const { context, journal, observer, screener } = options;
    const { writer, running, records } = session;
    this.#options = options;
    this.#session = session;
    this.index = new JournalIndex(options);
    this.#planWriter = new PlanWriter({ context, journal, observer, writer, running, spendOf: records.spends.spendOf });
    this.#mergedFilter = new MergedFilter(journal, screener);
    this.#staleFilter = new MergedFilter(journal, screener);
  }

  /** Takes one step, and gives how long there is nothing more to do. It may be called again after a rejection. */
  async step(): Promise<number> {
    const { journal, context } = this.#options;
    // What a failed step had decided is stored, but its subscriptions may have ended since, so nothing of it starts.
    await this.#carryOut(() => false);
    if (this.#session.running.size === 0) releaseIsolation(context.backend, this.#session.running);
    if (journal.snapshot.entries === 0) return Number.POSITIVE_INFINITY;
    await this.#session.writer.followClock();
    const view = await this.#read();
    if (view && !this.#hasChecked) {
      await this.#session.writer.dropLostMembers((id, queryId) => !!this.index.lanes.get(queryId)?.claimed.has(id));
      this.#hasChecked = true;
    }
    if (view) await this.#decide(view);
    const { waitMs } = this.#planWriter.plan;
    return (await this.#carryOut(this.#session.mayStart)) || !view ? 0 : waitMs;
  }

  /** Reads one page. Gives the subscriptions once the index is whole, so that merging and order see every change. */
  async #read(): Promise<WholeView | undefined> {
    const { index } = this;
    const { settings } = this.#options;
    const { records } = this.#session;
    const { plan } = this.#planWriter;
    const pass = (this.#pass ??= await this.#beginPass());
    const page = index.hasUnread ? undefined : await index.nextPage();
    await records.catchUp();
    const view = await this.#view();
    index.follow(view);
    const isRereading = !page || index.hasUnread;
    const taken = isRereading ? { completions: await index.rereadPage(view), news: [] } : await index.take(page, view);
    records.waits.hear(taken.news, view);
    plan.completions.push(...(settings.onResume ? this.#held.hold(taken.completions) : taken.completions));
    if (isRereading) return undefined;
    pass.toRead -= page.length;
    if (!isLastPage(page) && pass.toRead > 0) return undefined;
    this.#pass = undefined;
    if (!isLastPage(page)) plan.waitMs = 0;
    // A load that ended meanwhile may have rows that this pass did not reach.
    return doneLoadsOf(view) === pass.doneLoads ? { ...view, overdueBy: pass.overdueBy } : undefined;
  }

  /** What ends because nothing came in time must first see what other replicas have admitted. */
  async #beginPass(): Promise<Pass> {
    const { journal } = this.#options;
    const { now, nowMs } = this.#session.writer.moment();
    const hasOverdue = this.#session.records.waits.open.nextTimeoutAt <= now;
    const hasSweepDue = [...this.index.lanes.values()].some(({ toSweep }) => toSweep.nextMs <= nowMs);
    const { entries, state } = hasOverdue || hasSweepDue ? await journal.refresh() : journal.snapshot;
    return { toRead: entries, doneLoads: doneLoadsOf(state), overdueBy: hasOverdue ? now : Number.NEGATIVE_INFINITY };
  }

  async #view(): Promise<SubscriptionView> {
    const intents = await this.#options.intents.fresh();
    const policies = await this.#options.policies.of(intents);
    const [moment, { loads, replays }] = [this.#session.writer.moment(), this.#options.journal.snapshot.state];
    return { intents, policies, loads, replays, ...moment, backlogBefore: this.#backlogBefore(moment) };
  }

  #backlogBefore(moment: Moment): number {
    const { isPaused, resumedAt } = this.#options.journal.snapshot.state;
    if (isPaused) return moment.now;
    return Math.max(wallTime(this.#session.upSinceMs, moment), Math.min(resumedAt, moment.now));
  }

  async #decide(view: WholeView): Promise<void> {
    const { journal, reporter } = this.#options;
    const { writer, running, records } = this.#session;
    const { plan } = this.#planWriter;
    await this.#settleRecords(view);
    const [{ now, nowMs }, { state }, { lanes }] = [writer.moment(), journal.snapshot, this.index];
    reporter.report(lanes.values(), state, now);
    for (const completion of this.#held.release(state.wakes)) plan.completions.push(completion);
    const sweep = { lanes: lanes.values(), wakes: state.wakes, filter: this.#staleFilter, running, nowMs };
    if (await sweepLanes(sweep, plan)) await new Planner(this.#planInput(view), plan).fill();
    const nextAt = Math.min(this.#nextTimeoutAt(view), records.spends.nextExpiryAt - state.setBackMs);
    // The lease is kept for the checks that are in hand.
    plan.waitMs = Math.min(plan.waitMs, nextAt - now, records.waits.checks.isBusy ? limits.peerPollMs : Infinity);
  }

  async #settleRecords(view: WholeView): Promise<void> {
    const { intents, now, overdueBy } = view;
    const { waits, spends } = this.#session.records;
    const { plan } = this.#planWriter;
    const { checkedId } = waits.checks;
    if (this.#nextTimeoutAt(view) <= overdueBy) waits.endOverdue(overdueBy);
    waits.endOrphans(intents);
    // Their resumes are yet to be read.
    if (await this.#endWaits()) plan.waitMs = 0;
    this.#planWriter.checkedId = checkedId;
    const { setBackMs } = this.#options.journal.snapshot.state;
    for (const finished of spends.takeExpired(now + setBackMs)) plan.expired.push(finished);
  }

  /** A row that came in time may still be in the inbox, if the agent was down then. */
  #nextTimeoutAt(moment: Moment): number {
    const { records, upSinceMs } = this.#session;
    const { nextTimeoutAt } = records.waits.open;
    if (nextTimeoutAt >= wallTime(upSinceMs, moment)) return nextTimeoutAt;
    const backlogReadMs = Array.from(this.index.lanes.values(), (lane) => lane.backlogReadMs);
    return wallTime(Math.max(upSinceMs, ...backlogReadMs) + limits.lateMatchQuietMs, moment);
  }

  #planInput({ intents, policies, backlogBefore }: SubscriptionView): PlanInput {
    const { journal, context, settings, keyCaps, reporter } = this.#options;
    const { writer, running, records } = this.#session;
    const moment = writer.moment();
    return {
      ...moment,
      pacing: settings.pacing,
      retry: settings.retry,
      state: journal.snapshot.state,
      lanes: this.index.lanes,
      laneCount: sharingLaneCount(intents, policies),
      openCalls: running.openCalls(moment),
      spendOf: records.spends.spendOf,
      keyCaps,
      backlogBefore,
      filterMerged: (merged, { queryId }, { where, changed }) =>
        this.#mergedFilter.judge(merged[0], lastOf(merged), { queryId, where, changed }),
      onCapped: ({ queryId }, until) => {
        reporter.capped(queryId, until);
        this.#planWriter.noteCapped(queryId, until);
      },
      takeIsolation: () => takeIsolation(context.backend, running),
    };
  }

  /** A wait's outcome is stored before the change that caused it can finish. A plan has starts only after that. */
  async #carryOut(mayStart: () => boolean): Promise<boolean> {
    const hasEnded = this.#planWriter.plan.starts.length === 0 && (await this.#endWaits());
    return (await this.#planWriter.carryOut(mayStart)) || hasEnded;
  }

  /** Writes every outcome that has been decided, and resolves with whether there was any. */
  async #endWaits(): Promise<boolean> {
    const { journal } = this.#options;
    const { writer, records } = this.#session;
    const hasStarted = (id: number): boolean =>
      journal.snapshot.state.wakes.some(({ members, call }) => members[0]?.[0] === id && call > 0);
    const hadEndings = records.waits.hasEndings;
    while (records.waits.hasEndings) {
      await records.catchUp();
      const ends = await records.waits.nextEnds(hasStarted);
      if (ends.length === 0) continue;
      const ids = new Set(ends.map(({ wait }) => wait.id));
      await writer.write(
        [],
        (state) => void (state.wakes = state.wakes.filter(({ members }) => !ids.has(members[0]?.[0] as number))),
        { finished: ends.map(({ finished }) => finished) },
      );
      for (const { wait } of ends) {
        records.waits.open.forget(wait.id);
        if (wait.kind === "resume") this.index.lanes.get(wait.queryId)?.withdraw(wait.id);
      }
    }
    return hadEndings;
  }
}
