import type { ListQueriesResponse } from "@drasi-agent-router/contracts";
import { Alarm, backoffMs, describeError, KeyedTurns, monotonicMs } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type Answer, asksTheSame, type Ended, type Intent, isPending, settle } from "./intent.ts";
import { type IntentStore, intentOf, putIntent } from "./intent-store.ts";
import { LateCalls, lateCallMs } from "./late-calls.ts";
import type { RouterLink } from "./router-link.ts";

/** How often to look for a rollback, a query that is back, and pending intents that a dead replica left behind. */
const lookMs = 30_000;
const retryBackoff = { initialMs: 250, maxMs: 30_000 };
const urgentBackoff = { initialMs: 250, maxMs: 1_000 };

/** Commands that the agent gives itself. One that rejects is run again. */
export interface Chores {
  afterRecovery(catalog: ListQueriesResponse): Promise<void>;
  /** Runs at least every half minute, just after the intents have been read. */
  regularly(): Promise<void>;
  afterPass(): void;
  /** Changes wake nobody until the router has been reached, so try about every second. */
  isUrgent(): boolean;
}

/** Brings the router's rules into line with the stored intents, now or whenever the router can be reached. */
export class Reconciler {
  readonly #context: AgentContext;
  readonly #store: IntentStore;
  readonly #link: RouterLink;
  readonly #chores: Chores;
  readonly #alarm: Alarm;
  /** Queries whose rule may differ from their intent, and the monotonic time after which one more look settles that. */
  readonly #doubts = new Map<string, number>();
  /** Queries to look at without waiting. */
  readonly #due = new Set<string>();
  readonly #turns = new KeyedTurns();
  readonly #lateCalls: LateCalls;
  /** By query, the last failure that was logged, until the router confirms. A repeat of it is not logged. */
  readonly #loggedAnswers = new Map<string, string>();
  #loggedFailure: string | undefined;
  #hasRecovered = false;
  #mustAssertAll = false;

  constructor(context: AgentContext, store: IntentStore, link: RouterLink, chores: Chores) {
    this.#chores = chores;
    this.#context = context;
    this.#store = store;
    this.#link = link;
    this.#alarm = new Alarm(context.backend.clock);
    this.#lateCalls = new LateCalls(context.backend.clock);
    store.onRollback(() => {
      this.#mustAssertAll = true;
      this.#alarm.ring();
    });
  }

  /** Runs the work after all that this process began earlier for the same query. */
  inTurn<Result>(queryId: string, work: () => Promise<Result>): Promise<Result> {
    return this.#turns.run(queryId, work);
  }

  /** Asks the router for what the stored intent wants, and stores the answer. Call it in the query's turn. */
  async assert(intent: Intent): Promise<Answer> {
    let isSettled = false;
    try {
      const isRecheck = this.#lateCalls.isRecheckDue(intent);
      const answer = await this.#ask(intent);
      isSettled = (await this.#record(intent, answer, isRecheck)) && answer.outcome !== "uncertain";
      return answer;
    } finally {
      if (!isSettled) this.doubt(intent.queryId);
    }
  }

  /** Has the query looked at soon, and once more when no late call can be left. */
  doubt(queryId: string): void {
    this.#lookAgainLater(queryId);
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
    const { clock, random } = this.#context.backend;
    stopping.addEventListener("abort", this.#alarm.ring);
    for (let failures = 0; ; ) {
      const hasWork = (): boolean =>
        this.#due.size > 0 || !this.#hasRecovered || failures > 0 || this.#chores.isUrgent();
      if (!hasWork()) await this.#alarm.wait(lookMs);
      if (hasWork()) {
        const backoff = this.#chores.isUrgent() || this.#store.isRecovering ? urgentBackoff : retryBackoff;
        const until = monotonicMs(clock) + backoffMs(backoff, failures + 1, random);
        while (!stopping.aborted && (await this.#alarm.wait(until - monotonicMs(clock))));
      }
      if (stopping.aborted) break;
      try {
        await this.#pass(stopping);
        this.#loggedFailure = undefined;
        failures = this.#due.size === 0 && !this.#chores.isUrgent() ? 0 : failures + 1;
      } catch (error) {
        failures++;
        this.reportFailure(error, "Could not bring subscriptions up to date. Will try again.");
      }
      this.#chores.afterPass();
    }
    await this.#turns.settled();
  }

  /** Logs a failure, unless it is the same as the last. */
  reportFailure(failure: unknown, message: string): void {
    const error = describeError(failure);
    if (error !== this.#loggedFailure) this.#context.log.warn({ error }, message);
    this.#loggedFailure = error;
  }

  async #pass(stopping: AbortSignal): Promise<void> {
    await this.#store.repair();
    if (!this.#hasRecovered) return this.recover(await this.#link.catalog());
    const { intents, ended } = await this.#store.stored();
    const now = monotonicMs(this.#context.backend.clock);
    // The router's store may have gone back too, with no router left that knows the rules.
    if (this.#mustAssertAll) for (const { queryId } of [...intents, ...ended]) this.#due.add(queryId);
    this.#mustAssertAll = false;
    this.#lateCalls.watch({ intents, ended });
    for (const intent of intents) {
      const isRecheckDue = intent.status === "active" && this.#lateCalls.isRecheckDue(intent);
      if (isPending(intent) || isRecheckDue) this.#due.add(intent.queryId);
    }
    for (const each of ended) if (this.#lateCalls.isSpent(each)) this.#due.add(each.queryId);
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
    this.#doubts.set(queryId, monotonicMs(this.#context.backend.clock) + lateCallMs);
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
    const ended = (await this.#store.stored()).ended.filter((each) => each.queryId === queryId);
    const spent = ended.filter((each) => this.#lateCalls.isSpent(each));
    for (const each of ended) if ((await this.#link.unsubscribe(each)).outcome === "uncertain") return "uncertain";
    if (spent.length > 0) {
      const wasSpent = ({ incarnation, at }: Ended): boolean =>
        spent.some((each) => each.incarnation === incarnation && each.at === at);
      await this.#store.update((draft) => {
        draft.ended = draft.ended.filter((each) => !wasSpent(each));
      });
    }
    return ended.length === 0 ? "none" : "some";
  }

  /** Resolves with false, and leaves the intent alone, if another replica has changed it since it was sent. */
  async #record(sent: Intent, answer: Answer, isRecheck = false): Promise<boolean> {
    const { backend } = this.#context;
    const { queryId, incarnation } = sent;
    this.#logAnswer(sent, answer);
    return this.#store.update((draft) => {
      const current = intentOf(draft, queryId);
      const isCurrent = current !== undefined && asksTheSame(current, sent);
      const times = { rechecked: isRecheck ? sent.recheckAt : undefined, now: backend.clock.now() };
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

  #logAnswer({ queryId, status, lastOutcome }: Intent, answer: Answer): void {
    const { log } = this.#context;
    if (answer.outcome === "confirmed") {
      this.#loggedAnswers.delete(queryId);
      const wasMissing = status === "pending_subscribe" && lastOutcome?.category === "unknown_query";
      if (wasMissing) log.warn({ queryId }, "A query that was missing is back, and its subscription goes on.");
      return;
    }
    const { outcome, category: cause } = answer;
    if (outcome === "uncertain" && this.#loggedAnswers.get(queryId) === cause) return;
    this.#loggedAnswers.set(queryId, cause);
    const detail = "message" in answer ? answer.message : undefined;
    log.warn({ queryId, outcome, cause, detail }, "The router did not confirm a subscription.");
  }
}

/** It is stored, since the process that made the update, and the one whose call is late, may both be gone by then. */
function recheckAfter(
  intent: Intent,
  answer: Answer,
  times: { rechecked: number | undefined; now: number },
): number | undefined {
  const { status, recheckAt } = intent;
  if (answer.outcome !== "confirmed") return recheckAt;
  // Subscribing again to one that was unavailable keeps its incarnation, and so can change its operations too.
  const isRevival = status === "pending_subscribe" && intent.lastOutcome !== null;
  if (status === "pending_update" || isRevival) return times.now + lateCallMs;
  return recheckAt === times.rechecked ? undefined : recheckAt;
}
