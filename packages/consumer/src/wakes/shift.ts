import { setMaxListeners } from "node:events";
import { type Alarm, backoffMs, type DeadLetters, type Lease } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { IntentStore, Intents } from "../intents/intent-store.ts";
import type { Fingerprints } from "../journal/fingerprints.ts";
import { digest } from "../journal/inbox-message.ts";
import { decodeRecord, type Journal, type JournalState, type StoredWake } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import type { Settings } from "../settings.ts";
import { type AttemptResult, attempt } from "./attempt.ts";
import { type Ending, isEmpty, makePlan, type Plan } from "./plan.ts";
import type { Change } from "./wake.ts";
import { type Held, Window } from "./window.ts";

export interface ShiftParts {
  readonly context: AgentContext;
  readonly settings: Settings;
  readonly intents: IntentStore;
  readonly journal: Journal;
  readonly fingerprints: Fingerprints;
  readonly deadLetters: DeadLetters;
  readonly alarm: Alarm;
}

/** The three steps of stopping, in order. */
export interface Stopping {
  readonly noNewWakes: AbortSignal;
  readonly interrupt: AbortSignal;
  readonly abandon: AbortSignal;
}

/** How soon what another replica admitted is noticed. */
export const pollMs: number = 500;

/** One process's time as the holder of the journal: it alone makes, runs and finishes wakes. */
export class Shift {
  readonly #parts: ShiftParts;
  readonly #lease: Lease<JournalState>;
  readonly #stopping: Stopping;
  readonly #interrupt: AbortSignal;
  readonly #window: Window;
  readonly #running = new Map<string, Promise<void>>();
  #fault: { readonly error: unknown } | undefined;

  constructor(parts: ShiftParts, lease: Lease<JournalState>, stopping: Stopping) {
    this.#parts = parts;
    this.#lease = lease;
    this.#stopping = stopping;
    this.#interrupt = AbortSignal.any([lease.ended, stopping.interrupt]);
    setMaxListeners(0, this.#interrupt, stopping.abandon, stopping.noNewWakes);
    this.#window = new Window(parts.journal, parts.fingerprints, limits.windowItemsMax);
    lease.ended.addEventListener("abort", parts.alarm.ring);
  }

  /** Picks up from the last holder. After a rejection here or from `step`, only `end` may be called. */
  async begin(): Promise<void> {
    await this.#lease.commit({ change: (state) => state.wakes.forEach(noteInterruption) });
    await this.#window.open(this.#parts.journal.latest.state.wakes.flatMap(({ members }) => members.flat()));
  }

  get isOver(): boolean {
    if (this.#fault) throw this.#fault.error;
    return this.#lease.ended.aborted || this.#stopping.noNewWakes.aborted;
  }

  /** Reads what there is to do. It writes nothing to the journal, so it may be called again after a rejection. */
  async look(): Promise<{ plan: Plan; intents: Intents }> {
    const { intents: store } = this.#parts;
    await this.#window.fill();
    const planWith = (intents: Intents): { plan: Plan; intents: Intents } => {
      const { context, settings, journal } = this.#parts;
      const [now, busy] = [context.backend.clock.now(), new Set(this.#running.keys())];
      const { wakes } = journal.latest.state;
      return { intents, plan: makePlan({ now, settings, intents, window: this.#window, wakes, busy }) };
    };
    if (this.#parts.journal.latest.items === 0) return planWith(new Map());
    const guess = planWith(await store.recent());
    const next = isEmpty(guess.plan) ? guess : planWith(await store.fresh());
    await this.#bury(next.plan.endings);
    return next;
  }

  /** Stores the plan in one write, then starts its wakes. */
  async carryOut(plan: Plan, intents: Intents): Promise<void> {
    const wakes = [...plan.retries, ...plan.batches.map((members) => this.#newWake(members))];
    this.#window.claim(plan.batches.flat(2));
    await this.#finish(plan.endings, (state) => {
      state.wakes = state.wakes.filter(({ key }) => !plan.endedWakes.includes(key));
      for (const wake of wakes) {
        const index = state.wakes.findIndex(({ key }) => key === wake.key);
        state.wakes[index === -1 ? state.wakes.length : index] = { ...wake, status: { is: "running" } };
      }
    });
    for (const wake of wakes) {
      const running = this.#run(wake, intents)
        .catch((error: unknown) => void (this.#fault ??= { error }))
        .finally(() => {
          this.#running.delete(wake.key);
          this.#parts.alarm.ring();
        });
      this.#running.set(wake.key, running);
    }
  }

  async end(): Promise<void> {
    await Promise.all(this.#running.values());
    await this.#lease.release();
  }

  #newWake(members: Held[][]): StoredWake {
    const ids = members.map((group) => group.map(({ item }) => item.id));
    const key = digest(JSON.stringify([this.#parts.context.inbox, ids, members[0]?.[0]?.fingerprint]));
    return { key, members: ids, attempts: 0, interruptions: 0, status: { is: "running" } };
  }

  async #run(wake: StoredWake, intents: Intents): Promise<void> {
    const { context, settings } = this.#parts;
    const members = wake.members.flat().map((id) => this.#window.get(id));
    const { queryId } = members[0] as Held;
    const call = (signal: AbortSignal): unknown =>
      settings.onWake({
        routerId: context.routerId,
        queryId,
        changes: members.map(changeOf),
        instructions: intents.get(queryId)?.instructions ?? "",
        idempotencyKey: wake.key,
        attempt: wake.attempts + 1,
        signal,
      });
    const { clock } = context.backend;
    const terms = { clock, timeoutMs: settings.timeoutMs, interrupt: this.#interrupt, abandon: this.#stopping.abandon };
    const result = await attempt(call, terms);
    if (result.is === "failed") {
      context.log.warn({ queryId, wake: wake.key, attempt: wake.attempts + 1, ...result.failure }, "A wake failed.");
    }
    const next = this.#after(wake, result);
    await this.#finish(result.is === "finished" ? members.map((held) => ({ held, fate: "handled" })) : [], (state) => {
      state.wakes = state.wakes.flatMap((each) => (each.key === wake.key ? next : [each]));
    });
  }

  /** What takes a wake's place after an attempt. */
  #after(wake: StoredWake, result: AttemptResult): StoredWake[] {
    const { retry } = this.#parts.settings;
    const { clock, random } = this.#parts.context.backend;
    if (result.is === "finished") return [];
    if (result.is === "interrupted") return [{ ...wake, status: { is: "waiting", until: 0 } }];
    const attempts = wake.attempts + 1;
    if (attempts >= retry.attemptsMax)
      return [{ ...wake, attempts, status: { is: "failed", failure: result.failure } }];
    return [{ ...wake, attempts, status: { is: "waiting", until: clock.now() + backoffMs(retry, attempts, random) } }];
  }

  async #bury(endings: readonly Ending[]): Promise<void> {
    const { context, deadLetters } = this.#parts;
    const letters = endings.flatMap(({ held: { item, queryId, eventId }, failure }) =>
      failure
        ? [
            {
              mergeId: `journal:${item.id}`,
              recipient: context.inbox,
              queryId,
              eventId,
              ...failure,
              original: item.text,
            },
          ]
        : [],
    );
    if (letters.length === 0) return;
    for (const { queryId, eventId, reason } of await deadLetters.record(letters)) {
      context.log.error({ queryId, eventId, reason }, "Made a dead letter of a change.");
    }
  }

  async #finish(endings: readonly Ending[], change: (state: JournalState) => void): Promise<void> {
    const fates = new Map(endings.map(({ held, fate }) => [held.item.id, fate]));
    await this.#lease.commit({
      finish: endings.map(({ held }) => held.item),
      change(state, finished) {
        for (const fate of finished.flatMap(({ id }) => fates.get(id) ?? [])) {
          state.counts[fate] = (state.counts[fate] ?? 0) + 1;
        }
        change(state);
      },
    });
    this.#window.remove(endings.map(({ held }) => held));
  }
}

/** A wake that is marked as running when a shift begins died with the last holder. */
function noteInterruption(wake: StoredWake): void {
  if (wake.status.is !== "running") return;
  const failure = { reason: "interrupted", detail: `Its process died ${limits.interruptionsMax} times while it ran.` };
  wake.status =
    ++wake.interruptions < limits.interruptionsMax ? { is: "waiting", until: 0 } : { is: "failed", failure };
}

function changeOf({ item }: Held): Change {
  const { eventId, event } = decodeRecord(item.text).data;
  const { source: _, ...rows } = event.payload;
  return { eventId, op: event.op, ...rows } as Change;
}
