import type { AgentContext } from "../context.ts";
import type { Journal } from "../journal/journal.ts";
import { type JournalState, laneRecordOf, putLaneRecord } from "../journal/state.ts";
import { type GroupFacts, groupAccountOf } from "../schedule/group-limits.ts";
import { type AgentFacts, accountsOf } from "../schedule/lane-state.ts";
import { emptyPlan, type Plan } from "../schedule/plan.ts";
import { leftOf } from "../schedule/spend.ts";
import { addWake, startWake } from "../schedule/state-changes.ts";
import { isCapped, usageOf } from "../subscriptions/spend-options.ts";
import type { Usage } from "../wake.ts";
import type { JournalWriter } from "./journal-writer.ts";
import { type LoadedWake, loadWake } from "./load-wake.ts";
import type { Observer } from "./observer.ts";
import type { RunningWakes } from "./running-wakes.ts";

export interface PlanWriterOptions {
  readonly context: AgentContext;
  readonly journal: Journal;
  readonly observer: Observer;
  readonly writer: JournalWriter;
  readonly running: RunningWakes;
  readonly spendOf: GroupFacts["spendOf"];
}

type SpendFacts = Pick<AgentFacts, "state" | "openCalls" | "now"> & Pick<GroupFacts, "spendOf">;

/** Holds what the scheduler has decided until it is stored, and then starts its wakes. */
export class PlanWriter {
  plan: Plan = emptyPlan();
  /** The waits up to this ID have been checked against current rows, and the outcomes of that are stored. */
  checkedId = -1;
  readonly #options: PlanWriterOptions;
  /** By query, the times until which newly capped keys wait. */
  readonly #capped = new Map<string, number[]>();

  constructor(options: PlanWriterOptions) {
    this.#options = options;
  }

  noteCapped(queryId: string, until: number): void {
    this.#capped.set(queryId, [...(this.#capped.get(queryId) ?? []), until]);
  }

  /** Stores the plan in one write, then starts its wakes. Resolves with whether it held anything. */
  async carryOut(mayStart: () => boolean): Promise<boolean> {
    const { journal, observer, context, writer } = this.#options;
    const { completions, starts, expired, trimmedWakes } = this.plan;
    const hasChecked = this.checkedId > journal.snapshot.state.checkedId;
    const size = completions.length + starts.length + expired.length + trimmedWakes.size + this.#capped.size;
    const isEmpty = size === 0 && !hasChecked;
    const wakes: LoadedWake[] = [];
    for (const planned of starts) wakes.push(await loadWake(planned, { journal, observer, inbox: context.inbox }));
    const [capped, isStarting] = [this.#cappedTotals(), mayStart()];
    let started = new Set<string>();
    const change = (state: JournalState): void => {
      dropEnded(state, this.plan);
      for (const { stored } of wakes) addWake(state, stored);
      for (const { stored, reserved } of isStarting ? wakes : []) startWake(state, stored.key, reserved);
      for (const [queryId, total] of capped) putLaneRecord(state, { ...laneRecordOf(state, queryId), capped: total });
      state.checkedId = Math.max(state.checkedId, this.checkedId);
      started = new Set(state.wakes.filter(({ status }) => status.is === "running").map(({ key }) => key));
    };
    if (!isEmpty) await writer.write(completions, change, { finished: expired });
    this.plan = emptyPlan();
    this.#capped.clear();
    this.#start(wakes.filter(({ stored }) => started.has(stored.key)));
    return !isEmpty;
  }

  #start(wakes: readonly LoadedWake[]): void {
    if (wakes.length === 0) return;
    const { journal, writer, running, spendOf } = this.#options;
    const moment = writer.moment();
    const { now } = moment;
    const starting = wakes.map(({ stored: { queryId }, reserved, group }) => ({
      queryId,
      startedAt: now,
      held: reserved,
      group,
    }));
    const facts = {
      state: journal.snapshot.state,
      openCalls: [...running.openCalls(moment), ...starting],
      now,
      spendOf,
    };
    for (const wake of wakes) running.start(wake, spendLeftOf(wake, facts));
  }

  #cappedTotals(): [queryId: string, { keys: number; until: number }][] {
    const { now } = this.#options.writer.moment();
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

function dropEnded(state: JournalState, { endedWakes, trimmedWakes }: Plan): void {
  state.wakes = state.wakes.flatMap((wake) => {
    const stale = trimmedWakes.get(wake.key);
    if (!stale) return endedWakes.includes(wake.key) ? [] : wake;
    const members = wake.members.filter(([first]) => !stale.includes(first as number));
    return members.length > 0 ? { ...wake, members } : [];
  });
}

/** Its own reserve, and whatever no call holds. */
function spendLeftOf({ stored, policy, group, reserved }: LoadedWake, facts: SpendFacts): Usage | undefined {
  if (!Object.values(policy.spend.caps).some(isCapped)) return undefined;
  const accounts = [...accountsOf(stored.queryId, policy, facts), groupAccountOf(group, policy, facts)];
  const { tokens, nanos } = leftOf(accounts, facts.now);
  return usageOf({ tokens: Math.max(0, tokens + reserved.tokens), nanos: Math.max(0, nanos + reserved.nanos) });
}
