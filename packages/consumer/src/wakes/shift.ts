import { setMaxListeners } from "node:events";
import type { Lease } from "@drasi-agent-router/runtime";
import { digest } from "../digest.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { JournalState, StoredWake } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { AgentParts } from "../parts.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { afterInterruption, aftermath } from "./aftermath.ts";
import { charge } from "./budget.ts";
import { type Ending, endAll, outcomes } from "./ending.ts";
import { lastOf, type Run } from "./merge.ts";
import { type Batch, Plan } from "./plan.ts";
import { Screener } from "./screener.ts";
import { callHandler } from "../run/wake-call.ts";
import { Window } from "./window.ts";

/** The three steps of stopping, in order. */
export interface Stopping {
  readonly noNewWakes: AbortSignal;
  readonly interrupt: AbortSignal;
  readonly abandon: AbortSignal;
}

/** One process's time as the holder of the journal: it alone makes, runs and finishes wakes. */
export class Shift {
  readonly #parts: AgentParts;
  readonly #lease: Lease<JournalState>;
  readonly #stopping: Stopping;
  readonly #interrupt = new AbortController();
  readonly #window: Window;
  readonly #beganAt: number;
  readonly #startedAt = new Map<string, number>();
  readonly #running = new Set<Promise<void>>();
  readonly #screener: Screener;
  #fault: { readonly error: unknown } | undefined;

  constructor(parts: AgentParts, lease: Lease<JournalState>, stopping: Stopping) {
    this.#parts = parts;
    this.#screener = new Screener(parts);
    this.#lease = lease;
    this.#stopping = stopping;
    this.#beganAt = parts.context.backend.clock.now();
    const { concurrency, batchSize } = parts.settings.pacing;
    const itemsMax = Math.min(limits.windowItemsMax, Math.max(limits.windowItems, (concurrency + 1) * batchSize));
    this.#window = new Window(parts.journal, parts.fingerprints, itemsMax);
    setMaxListeners(0, this.#interrupt.signal, stopping.interrupt, stopping.abandon);
    const interrupt = (): void => {
      this.#interrupt.abort();
      parts.alarm.ring();
    };
    lease.ended.addEventListener("abort", interrupt);
    stopping.interrupt.addEventListener("abort", interrupt);
    // With the `signal` option instead, Node 20 never frees a shift that is dropped without ending.
    this.#interrupt.signal.addEventListener("abort", () => stopping.interrupt.removeEventListener("abort", interrupt));
  }

  /** Picks up from the last holder. After a rejection here or from `carryOut`, only `end` may be called. */
  async begin(): Promise<void> {
    await this.#finish([], (state) => {
      // When those wakes began is not known, so the budget takes the latest time that it can have been.
      const running = state.wakes.filter(({ status }) => status.is === "running");
      for (const wake of running) this.#replace(state, wake, afterInterruption(wake), this.#beganAt);
    });
    await this.#window.open(this.#parts.journal.latest.state.wakes.flatMap(({ members }) => members.flat()));
  }

  get isOver(): boolean {
    if (this.#fault) throw this.#fault.error;
    return this.#lease.ended.aborted || this.#stopping.noNewWakes.aborted;
  }

  /** Works out what to do. It writes nothing to the journal, so it may be called again after a rejection. */
  async look(): Promise<Plan> {
    const { intents, journal } = this.#parts;
    await this.#window.fill();
    const guess = await this.#plan(journal.latest.items === 0 ? undefined : await intents.recent());
    const plan = guess.isEmpty ? guess : await this.#plan(await intents.fresh());
    await this.#bury(plan.endings);
    return plan;
  }

  /** Stores the plan in one write, then starts its wakes. */
  async carryOut(plan: Plan): Promise<void> {
    const { alarm, context, keyCaps } = this.#parts;
    const made = plan.batches.map((batch) => this.#newWake(batch));
    const claimed = await this.#finish(plan.endings, (state) => {
      state.wakes = state.wakes.filter(({ key }) => !plan.endedWakes.includes(key));
      for (const wake of state.isPaused ? [] : [...plan.retries, ...made]) {
        const index = state.wakes.findIndex(({ key }) => key === wake.key);
        state.wakes[index === -1 ? state.wakes.length : index] = { ...wake, status: { is: "running" } };
      }
      return new Set(state.wakes.filter(({ status }) => status.is === "running").map(({ key }) => key));
    });
    for (const wake of [...plan.retries, ...made].filter(({ key }) => claimed.has(key))) {
      const now = context.backend.clock.now();
      const runs = wake.members.map((ids) => ids.map((id) => this.#window.get(id)) as unknown as Run);
      const { queryId } = (runs[0] as Run)[0];
      const policy = plan.situation.policies.get(queryId) as Policy;
      const instructions = plan.situation.intents.get(queryId)?.instructions ?? "";
      this.#window.claim(runs.flat());
      for (const [key, id] of plan.batches[made.indexOf(wake)]?.keys ?? []) keyCaps.note(key, id, policy.keyCap, now);
      this.#startedAt.set(wake.key, now);
      const running = this.#run({ wake, runs, policy, instructions })
        .catch((error: unknown) => void (this.#fault ??= { error }))
        .finally(() => {
          this.#startedAt.delete(wake.key);
          this.#running.delete(running);
          alarm.ring();
        });
      this.#running.add(running);
    }
  }

  async end(): Promise<void> {
    await Promise.all(this.#running);
    await this.#lease.release();
  }

  async #plan(intents: Intents = new Map()): Promise<Plan> {
    const { context, settings, journal, keyCaps } = this.#parts;
    const policies = await this.#parts.policies.of(intents);
    await this.#screener.screenAll(this.#window.all, intents, policies);
    const [now, { state }] = [context.backend.clock.now(), journal.latest];
    const upSince = state.isPaused ? now : Math.max(this.#beganAt, state.resumedAt);
    const [window, running] = [this.#window, this.#startedAt];
    return new Plan({ now, pacing: settings.pacing, intents, policies, window, state, running, keyCaps, upSince });
  }

  #newWake({ runs }: Batch): StoredWake {
    const members = runs.map((run) => run.map(({ item }) => item.id));
    const key = digest(JSON.stringify([this.#parts.context.inbox, members, runs[0]?.[0].fingerprint]));
    return { key, members, isHalf: false, attempts: 0, interruptions: 0, status: { is: "running" } };
  }

  async #run(call: Parameters<typeof callHandler>[1]): Promise<void> {
    const { context, settings, audit, observer } = this.#parts;
    const { clock, random } = context.backend;
    const { timeoutMs, retry } = settings;
    const terms = { clock, timeoutMs, interrupt: this.#interrupt.signal, abandon: this.#stopping.abandon };
    const { result, audit: record } = await callHandler(context, call, terms);
    observer.metrics?.wakes.inc({ result: result.is });
    observer.metrics?.wakeSeconds.observe((clock.now() - record.at) / 1000);
    const next = aftermath(call.wake, result, { retry, random, now: clock.now() });
    const endings = (result.is === "finished" ? call.runs : []).flatMap((run) => [
      ...endAll(run.slice(0, -1), outcomes.merged),
      { held: lastOf(run), outcome: outcomes.handled },
    ]);
    await Promise.all([
      audit.record(record),
      this.#finish(endings, (state) => this.#replace(state, call.wake, next, record.at)),
    ]);
  }

  /** An attempt is charged as it stops running, so doing this twice charges it once. */
  #replace(state: JournalState, wake: StoredWake, next: readonly StoredWake[], startedAt: number): void {
    const { context, settings } = this.#parts;
    const index = state.wakes.findIndex(({ key, status }) => key === wake.key && status.is === "running");
    if (index === -1) return;
    state.wakes.splice(index, 1, ...next);
    state.spent = charge(state.spent, startedAt, context.backend.clock.now(), settings.pacing);
  }

  async #bury(endings: readonly Ending[]): Promise<void> {
    const { context, deadLetters, observer } = this.#parts;
    const letters = endings
      .filter(({ outcome }) => outcome.fate === "dead")
      .map(({ held: { item, queryId, eventId }, outcome: { reason, detail } }) => {
        return {
          mergeId: `journal:${item.id}`,
          recipient: context.inbox,
          queryId,
          eventId,
          reason,
          detail,
          original: item.text,
        };
      });
    if (letters.length === 0) return;
    for (const { queryId, eventId, reason } of await deadLetters.record(letters)) {
      observer.metrics?.deadLetters.inc({ reason });
      context.log.error({ queryId, eventId, reason }, "Made a dead letter of a change.");
    }
  }

  async #finish<Result>(endings: readonly Ending[], change: (state: JournalState) => Result): Promise<Result> {
    const fates = new Map(endings.map(({ held, outcome }) => [held.item.id, outcome.fate]));
    const result = await this.#lease.commit({
      finish: endings.map(({ held }) => held.item),
      change(state, finished) {
        for (const fate of finished.flatMap(({ id }) => fates.get(id) ?? [])) {
          state.counts[fate] = (state.counts[fate] ?? 0) + 1;
        }
        return change(state);
      },
    });
    for (const ending of endings) this.#parts.observer.ended(ending);
    this.#window.remove(endings.map(({ held }) => held));
    return result;
  }
}
