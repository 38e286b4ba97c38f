import { type Logger, silentLogger, sleep } from "@drasi-agent-router/runtime";
import { type ManualClock, manualClock } from "@drasi-agent-router/runtime/testing";
import { type Outcome, outcomes } from "../journal/outcomes.ts";
import { laneStateOf } from "../schedule/lane-state.ts";
import { ruleOperations } from "../subscriptions/intent.ts";
import { nanosOf } from "../subscriptions/spend-options.ts";
import type { AgentWake, Usage } from "../wake.ts";
import type { PastRecord } from "./past-event.ts";
import type { Scenario } from "./request.ts";
import type { PerWake } from "./result.ts";
import { type SimulatedHolder, simulatedHolder } from "./simulated-holder.ts";
import { Tally } from "./tally.ts";

export interface SimulationTerms {
  readonly queryId: string;
  readonly scenario: Scenario;
  readonly perWake: PerWake;
  readonly startAt: number;
}

/** How long after the last change a backlog is followed. */
const drainMsMax = 366 * 86_400_000;

/** One set of options on a clock of its own. It holds no real timer, so it needs no stopping. */
export class Simulation {
  readonly #terms: SimulationTerms;
  readonly #clock: ManualClock;
  readonly #usage: Usage;
  readonly #tally = new Tally();
  #holder!: SimulatedHolder;
  #fault: { readonly error: unknown } | undefined;

  private constructor(terms: SimulationTerms) {
    const { tokens, cost } = terms.perWake;
    this.#terms = terms;
    this.#clock = manualClock(terms.startAt);
    this.#usage = { tokens: tokens === null ? undefined : Math.round(tokens), cost: cost ?? undefined };
  }

  static async start(terms: SimulationTerms): Promise<Simulation> {
    const simulation = new Simulation(terms);
    await simulation.#start();
    return simulation;
  }

  /** Steps the clock to the time of one event, which must not be in its past, and admits the event's changes. */
  async receive(at: number, records: readonly PastRecord[]): Promise<void> {
    const { journal, intent } = this.#holder;
    await this.#clock.advance(at - this.#clock.now());
    if (this.#fault) throw this.#fault.error;
    const [routed, { admitted }] = [ruleOperations(intent), journal.snapshot];
    for (const { op, text, bytes } of records) {
      if (routed.includes(op)) journal.add(text, bytes);
      else this.#finished(outcomes.otherOperation, 1);
    }
    this.#tally.backlogMax = Math.max(this.#tally.backlogMax, journal.snapshot.waiting);
    if (journal.snapshot.admitted > admitted) this.#holder.ring();
  }

  /** Steps the clock until no change waits. */
  async finish(): Promise<Tally> {
    const [{ journal }, clock] = [this.#holder, this.#clock];
    let isOver = false;
    clock.setTimer(drainMsMax, () => (isOver = true));
    await clock.until(() => journal.snapshot.waiting === 0 || isOver || this.#fault, { withinMs: drainMsMax });
    if (this.#fault) throw this.#fault.error;
    return this.#tally;
  }

  async #start(): Promise<void> {
    const warn: Logger["warn"] = ({ column }, message) =>
      this.#tally.warnings.add(column === undefined ? message : `Column ${JSON.stringify(column)}: ${message}`);
    this.#holder = await simulatedHolder({
      ...this.#terms,
      clock: this.#clock,
      screenerLog: { ...silentLogger, warn },
      onWake: (wake) => this.#standIn(wake),
      onCompleted: ({ outcome, changes }) => this.#finished(outcome, changes.length),
    });
    this.#holder.run().catch((error: unknown) => (this.#fault = { error }));
  }

  #finished(outcome: Outcome, count: number): void {
    this.#tally.finished(outcome, count, this.#clock.now());
  }

  /** Takes the handler's place. It stops at once if its signal aborts. */
  async #standIn({ idempotencyKey, signal, report }: AgentWake): Promise<void> {
    const [{ journal }, now, { durationMs }] = [this.#holder, this.#clock.now(), this.#terms.perWake];
    const ids = journal.snapshot.state.wakes.find(({ key }) => key === idempotencyKey)?.members.flat() ?? [];
    this.#tally.woken(
      now,
      ids.reduce((earliest, id) => Math.min(earliest, journal.admittedAt(id) ?? now), now),
    );
    this.#tally.budgetRunsOut ??= this.#spentBudget(now);
    if (durationMs > 0) await sleep(this.#clock, durationMs, signal);
    signal.throwIfAborted();
    report(this.#usage);
  }

  /** Running calls count as what they will be charged. A reserve that is about to be given back is not spent. */
  #spentBudget(now: number): Tally["budgetRunsOut"] {
    const { journal, intent, policy, settings } = this.#holder;
    const [{ state }, { reserve }, { tokens, cost }] = [journal.snapshot, policy.spend, this.#usage];
    const held = { tokens: tokens ?? reserve.tokens, nanos: cost === undefined ? reserve.nanos : nanosOf(cost) };
    const running = state.wakes.filter(({ status }) => status.is === "running");
    const openCalls = running.map(({ queryId }) => ({ queryId, startedAt: now, held }));
    const { pacing, retry } = settings;
    const lane = laneStateOf(intent, policy, { state, openCalls, laneCount: 1, now, pacing, retry });
    return lane.is === "over_budget" ? { at: now, limit: lane.limit ?? "wakes" } : null;
  }
}
