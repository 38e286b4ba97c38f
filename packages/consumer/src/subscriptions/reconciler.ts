import type { ListQueriesResponse } from "@drasi-agent-router/contracts";
import { Alarm, backoffMs, describeError, KeyedTurns } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type Answer, asksTheSame, type Intent, isPending, settle } from "./intent.ts";
import { type Ended, type IntentStore, intentOf, putIntent } from "./intent-store.ts";
import type { RouterLink } from "./router-link.ts";

/** A call that timed out, or another replica's, may reach the router this much later and undo a newer one. */
const lateCallMs = 60_000;
/** How often to look for pending intents that a replica left behind when it died. */
const lookMs = 30_000;
const retryBackoff = { initialMs: 250, maxMs: 30_000 };

/** Commands that the agent gives itself. One that rejects is run again. */
export interface Chores {
  afterRecovery(catalog: ListQueriesResponse): Promise<void>;
  /** Runs at least every half minute. */
  regularly(): Promise<void>;
}

/** Brings the router's rules into line with the stored intents, now or whenever the router can be reached. */
export class Reconciler {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #link: RouterLink;
  readonly #chores: Chores;
  readonly #alarm: Alarm;
  /** Queries whose rule may differ from their intent, and the time after which one more look settles that. */
  readonly #doubts = new Map<string, number>();
  /** Queries to look at without waiting. */
  readonly #due = new Set<string>();
  readonly #turns = new KeyedTurns();
  #hasRecovered = false;

  constructor(context: AgentContext, store: IntentStore, link: RouterLink, chores: Chores) {
    this.#chores = chores;
    this.#context = context;
    this.#store = store;
    this.#link = link;
    this.#alarm = new Alarm(context.backend.clock);
  }

  /** Runs the work after all that this process began earlier for the same query. */
  inTurn<Result>(queryId: string, work: () => Promise<Result>): Promise<Result> {
    return this.#turns.run(queryId, work);
  }

  /** Asks the router for what the stored intent wants, and stores the answer. Call it in the query's turn. */
  async assert(intent: Intent): Promise<Answer> {
    let isSettled = false;
    try {
      const askedAt = this.#context.backend.clock.now();
      const answer = await this.#ask(intent);
      isSettled = (await this.#record(intent, answer, askedAt)) && answer.outcome !== "uncertain";
      return answer;
    } finally {
      if (!isSettled) this.doubt(intent.queryId);
    }
  }

  /** Has the query looked at soon, and once more when no late call can be left. */
  doubt(queryId: string): void {
    this.#doubts.set(queryId, this.#context.backend.clock.now() + lateCallMs);
    this.#due.add(queryId);
    this.#alarm.ring();
  }

  /** Start-up: finishes pending unsubscribes, then asserts the others again, or marks those whose query has gone. */
  async recover(catalog: ListQueriesResponse): Promise<void> {
    const { intents } = await this.#store.stored();
    const isLeaving = ({ status }: Intent): number => Number(status === "pending_unsubscribe");
    for (const intent of intents.toSorted((a, b) => isLeaving(b) - isLeaving(a))) {
      if (intent.status === "unavailable") continue;
      if (isLeaving(intent) || catalog.queries.some(({ query_id }) => query_id === intent.queryId)) {
        await this.#align(intent.queryId);
        // The process before this one may have left a call on its way.
        if (intent.lastOutcome?.outcome !== "confirmed" || isPending(intent)) this.#lookAgainLater(intent.queryId);
      } else {
        await this.#record(intent, { outcome: "rejected", category: "unknown_query", message: "" });
      }
    }
    await this.#chores.afterRecovery(catalog);
    this.#hasRecovered = true;
  }

  async run(stopping: AbortSignal): Promise<void> {
    const { backend, log } = this.#context;
    stopping.addEventListener("abort", this.#alarm.ring);
    for (let failures = 0; ; ) {
      if (this.#due.size === 0 && this.#hasRecovered && failures === 0) await this.#alarm.wait(lookMs);
      if (this.#due.size > 0 || !this.#hasRecovered || failures > 0) {
        const until = backend.clock.now() + backoffMs(retryBackoff, failures + 1, backend.random);
        while (!stopping.aborted && (await this.#alarm.wait(until - backend.clock.now())));
      }
      if (stopping.aborted) break;
      try {
        await this.#pass(stopping);
        failures = this.#due.size === 0 ? 0 : failures + 1;
      } catch (error) {
        failures++;
        log.warn({ error: describeError(error) }, "Could not bring subscriptions up to date. Will try again.");
      }
    }
    await this.#turns.settled();
  }

  async #pass(stopping: AbortSignal): Promise<void> {
    if (!this.#hasRecovered) return this.recover(await this.#link.catalog());
    const now = this.#context.backend.clock.now();
    const { intents, ended } = await this.#store.stored();
    for (const { queryId } of intents.filter(isPending)) this.#due.add(queryId);
    for (const { queryId, status, recheckAt = Number.POSITIVE_INFINITY } of intents) {
      if (status === "active" && recheckAt <= now) this.#due.add(queryId);
    }
    for (const { queryId, at } of ended) if (at + lateCallMs <= now) this.#due.add(queryId);
    for (const [queryId, at] of this.#doubts) {
      if (at > now) continue;
      this.#doubts.delete(queryId);
      this.#due.add(queryId);
    }
    for (const queryId of Array.from(this.#due)) if (!stopping.aborted) await this.#align(queryId);
    await this.#chores.regularly();
  }

  #align(queryId: string): Promise<void> {
    return this.inTurn(queryId, async () => {
      const intent = intentOf(await this.#store.stored(), queryId);
      this.#due.delete(queryId);
      if (intent && intent.status !== "unavailable") await this.assert(intent);
      else if ((await this.#withdrawEnded(queryId)) === "uncertain") this.#due.add(queryId);
    });
  }

  #lookAgainLater(queryId: string): void {
    this.#doubts.set(queryId, this.#context.backend.clock.now() + lateCallMs);
  }

  async #ask(intent: Intent): Promise<Answer> {
    const earlier = await this.#withdrawEnded(intent.queryId);
    if (earlier === "uncertain") return { outcome: "uncertain", category: "transport" };
    const isLeaving = intent.status === "pending_unsubscribe";
    const answer = await (isLeaving ? this.#link.unsubscribe(intent) : this.#link.subscribe(intent));
    // The rule in the way may be one of our own, put back by a late call, which the next try withdraws.
    const mayBeOurs = earlier === "some" && answer.outcome === "rejected" && answer.category === "incarnation_conflict";
    return mayBeOurs ? { outcome: "uncertain", category: "incarnation_conflict" } : answer;
  }

  /** Removes any rule that still names one of the query's ended incarnations. */
  async #withdrawEnded(queryId: string): Promise<"none" | "some" | "uncertain"> {
    const now = this.#context.backend.clock.now();
    const ended = (await this.#store.stored()).ended.filter((each) => each.queryId === queryId);
    for (const each of ended) if ((await this.#link.unsubscribe(each)).outcome === "uncertain") return "uncertain";
    const isSpent = ({ incarnation, at }: Ended): boolean =>
      at + lateCallMs <= now && ended.some((each) => each.incarnation === incarnation);
    if (ended.some(isSpent)) {
      await this.#store.update((draft) => {
        draft.ended = draft.ended.filter((each) => !isSpent(each));
      });
    }
    return ended.length === 0 ? "none" : "some";
  }

  /** Resolves with false, and leaves the intent alone, if another replica has changed it since it was sent. */
  async #record(sent: Intent, answer: Answer, askedAt = 0): Promise<boolean> {
    const { backend, log } = this.#context;
    const { queryId, incarnation } = sent;
    if (answer.outcome !== "confirmed") {
      log.warn(
        {
          queryId,
          outcome: answer.outcome,
          cause: answer.category,
          detail: "message" in answer ? answer.message : undefined,
        },
        "The router did not confirm a subscription.",
      );
    }
    return this.#store.update((draft) => {
      const current = intentOf(draft, queryId);
      const isCurrent = current !== undefined && asksTheSame(current, sent);
      const times = { askedAt, now: backend.clock.now() };
      const next = isCurrent
        ? settle({ ...current, recheckAt: recheckAfter(current, answer, times) }, answer)
        : current;
      if (next) putIntent(draft, next);
      else draft.intents = draft.intents.filter((intent) => intent.queryId !== queryId);
      if (next?.incarnation !== incarnation) {
        const others = draft.ended.filter((each) => each.incarnation !== incarnation);
        draft.ended = [...others, { queryId, incarnation, at: backend.clock.now() }];
      }
      return isCurrent;
    });
  }
}

/** It is stored, since the process that made the update, and the one whose call is late, may both be gone by then. */
function recheckAfter(intent: Intent, answer: Answer, times: { askedAt: number; now: number }): number | undefined {
  const { status, recheckAt } = intent;
  if (answer.outcome !== "confirmed") return recheckAt;
  if (status === "pending_update") return times.now + lateCallMs;
  return recheckAt !== undefined && recheckAt > times.askedAt ? recheckAt : undefined;
}
