import type { DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Outcome } from "../journal/outcomes.ts";
import { decodeRecord } from "../journal/record.ts";
import { laneRecordOf, putLaneRecord } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { KeyCaps } from "../schedule/key-caps.ts";
import { type Lane, type Moment, wallTime } from "../schedule/lane.ts";
import { intentsWithLanes } from "../schedule/lane-state.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import { lastOf, type MergedChange, type PendingChange } from "../schedule/pending-change.ts";
import { emptyPlan, type Plan, Planner } from "../schedule/plan.ts";
import { addWake, startWake } from "../schedule/state-changes.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import type { Policies, Policy } from "../subscriptions/policy.ts";
import { loadEntries, rowChangeOf } from "./changes.ts";
import { type IndexSources, JournalIndex, type SubscriptionView } from "./journal-index.ts";
import type { JournalWriter } from "./journal-writer.ts";
import type { LaneReporter } from "./lane-reporter.ts";
import { type LoadedWake, loadWake } from "./load-wake.ts";
import { releaseIsolation, takeIsolation } from "./process-registry.ts";
import type { RunningWakes } from "./running-wakes.ts";

export interface SchedulerOptions extends IndexSources {
  readonly context: AgentContext;
  readonly settings: { readonly pacing: Pacing; readonly retry: Retry };
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly keyCaps: KeyCaps;
  readonly reporter: LaneReporter;
  readonly deadLetters: DeadLetters;
}

export interface SessionTerms {
  readonly writer: JournalWriter;
  readonly running: RunningWakes;
  /** When this process began to be up, or took over from a dead holder, on the monotonic clock. */
  readonly upSinceMs: number;
  readonly mayStart: () => boolean;
}

/** The holder's steps from the journal to a running wake: read, plan, store, start. Call one method at a time. */
export class Scheduler {
  readonly index: JournalIndex;
  readonly #options: SchedulerOptions;
  readonly #session: SessionTerms;
  /** Decided, and not yet stored. */
  #plan: Plan = emptyPlan();
  /** By query, the times until which newly capped keys wait. */
  readonly #capped = new Map<string, number[]>();
  /** How many more entries are read before a plan is made, even if others keep coming. */
  #toRead: number | undefined;
  /** The stored wakes have been checked against the whole index. */
  #hasChecked = false;
  /** For the last change of each merged change that has passed its filter, the first. */
  readonly #passed = new WeakMap<PendingChange, PendingChange>();

  constructor(options: SchedulerOptions, session: SessionTerms) {
    this.#options = options;
    this.#session = session;
    this.index = new JournalIndex(options);
  }

  /** Takes one step, and gives how long there is nothing more to do. It may be called again after a rejection. */
  async step(): Promise<number> {
    const { journal, context } = this.#options;
    // What a failed step had decided is stored, but its subscriptions may have ended since, so nothing of it starts.
    await this.#carryOut({ mayStart: false });
    if (this.#session.running.size === 0) releaseIsolation(context.backend, this.#session.running);
    if (journal.snapshot.waiting === 0) return Number.POSITIVE_INFINITY;
    await this.#session.writer.followClock();
    const view = await this.#read();
    if (view && !this.#hasChecked) {
      await this.#session.writer.dropLostMembers((id, queryId) => !!this.index.lanes.get(queryId)?.claimed.has(id));
      this.#hasChecked = true;
    }
    if (view) await this.#decide(view);
    const { waitMs } = this.#plan;
    return (await this.#carryOut({ mayStart: true })) || !view ? 0 : waitMs;
  }

  /** Reads one page. Gives the subscriptions once the index is whole, so that merging and order see every change. */
  async #read(): Promise<SubscriptionView | undefined> {
    const { index } = this;
    this.#toRead ??= this.#options.journal.snapshot.waiting;
    const page = index.hasUnread ? undefined : await index.nextPage();
    const view = await this.#view();
    index.follow(view);
    const isRereading = !page || index.hasUnread;
    const completions = isRereading ? await index.rereadPage(view) : await index.take(page, view);
    this.#plan.completions.push(...completions);
    if (isRereading) return undefined;
    const bytes = page.reduce((sum, entry) => sum + entry.bytes, 0);
    const isLast = page.length < limits.page.itemsMax && bytes < limits.page.bytesMax;
    this.#toRead -= page.length;
    if (!isLast && this.#toRead > 0) return undefined;
    this.#toRead = undefined;
    if (!isLast) this.#plan.waitMs = 0;
    return view;
  }

  async #view(): Promise<SubscriptionView> {
    const intents = await this.#options.intents.fresh();
    const policies = await this.#options.policies.of(intents);
    const moment = this.#session.writer.moment();
    return { intents, policies, ...moment, backlogBefore: this.#backlogBefore(moment) };
  }

  #backlogBefore(moment: Moment): number {
    const { isPaused, resumedAt } = this.#options.journal.snapshot.state;
    if (isPaused) return moment.now;
    return Math.max(wallTime(this.#session.upSinceMs, moment), Math.min(resumedAt, moment.now));
  }

  async #decide({ intents, backlogBefore }: SubscriptionView): Promise<void> {
    const { journal, context, settings, keyCaps, reporter } = this.#options;
    const { writer, running } = this.#session;
    const [moment, { state }, { lanes }] = [writer.moment(), journal.snapshot, this.index];
    reporter.report(lanes.values(), state, moment.now);
    const input = {
      ...moment,
      pacing: settings.pacing,
      retry: settings.retry,
      state,
      lanes,
      laneCount: intentsWithLanes(intents).length,
      openCalls: running.openCalls(moment),
      keyCaps,
      backlogBefore,
      filterMerged: (merged: MergedChange, lane: Lane, policy: Policy) => this.#filterMerged(merged, lane, policy),
      onCapped: ({ queryId }: Lane, until: number) => {
        reporter.capped(queryId, until);
        this.#capped.set(queryId, [...(this.#capped.get(queryId) ?? []), until]);
      },
      takeIsolation: () => takeIsolation(context.backend, running),
    };
    await new Planner(input, this.#plan).fill();
  }

  async #filterMerged(merged: MergedChange, { queryId }: Lane, policy: Policy): Promise<Outcome | undefined> {
    const [first, last] = [merged[0], lastOf(merged)];
    if (this.#passed.get(last) === first) return undefined;
    const entries = await loadEntries(this.#options.journal, [first, last]);
    const texts = [entries.get(first.id)?.text as string, entries.get(last.id)?.text as string] as const;
    const rows = rowChangeOf(decodeRecord(texts[0], "value"), decodeRecord(texts[1], "value"));
    const outcome = this.#options.screener.filter(queryId, policy, rows, texts);
    if (!outcome) this.#passed.set(last, first);
    return outcome;
  }

  /** Stores the plan in one write, then starts its wakes. Resolves with whether it held anything. */
  async #carryOut({ mayStart }: { mayStart: boolean }): Promise<boolean> {
    const { journal, observer, context } = this.#options;
    const { writer, running } = this.#session;
    const { completions, endedWakes, starts } = this.#plan;
    const isEmpty = completions.length + starts.length + this.#capped.size === 0;
    const wakes: LoadedWake[] = [];
    for (const planned of starts) wakes.push(await loadWake(planned, { journal, observer, inbox: context.inbox }));
    const capped = this.#cappedTotals();
    const isStarting = mayStart && this.#session.mayStart();
    let started = new Set<string>();
    if (!isEmpty) {
      await writer.write(completions, (state) => {
        state.wakes = state.wakes.filter(({ key }) => !endedWakes.includes(key));
        for (const { stored } of wakes) addWake(state, stored);
        for (const { stored } of isStarting ? wakes : []) startWake(state, stored.key);
        for (const [queryId, total] of capped) putLaneRecord(state, { ...laneRecordOf(state, queryId), capped: total });
        started = new Set(state.wakes.filter(({ status }) => status.is === "running").map(({ key }) => key));
      });
    }
    this.#plan = emptyPlan();
    this.#capped.clear();
    for (const wake of wakes) if (started.has(wake.stored.key)) running.start(wake);
    return !isEmpty;
  }

  #cappedTotals(): [queryId: string, { keys: number; until: number }][] {
    const { now } = this.#session.writer.moment();
    return Array.from(this.#capped, ([queryId, untils]) => {
      const { capped } = laneRecordOf(this.#options.journal.snapshot.state, queryId);
      const earlier = capped && capped.until > now ? capped : { keys: 0, until: 0 };
      return [
        queryId,
        { keys: earlier.keys + untils.length, until: untils.reduce((a, b) => Math.max(a, b), earlier.until) },
      ];
    });
  }
}
