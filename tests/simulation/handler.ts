import { GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { sleep } from "@drasi-agent-router/runtime";
import { reserve } from "./features.ts";
import { laneOf, rowOf } from "./names.ts";
import { decideLater, makeRequests } from "./requests.ts";

const errorOf = {
  plain: () => new Error("failed"),
  429: () => Object.assign(new Error("too many requests"), { status: 429 }),
  503: () => Object.assign(new Error("unavailable"), { statusCode: 503 }),
  postponed: () => new RetryAfter(15_000),
  "briefly postponed": (dice) => new RetryAfter(dice.below(2_000)),
  "gave up": () => new GiveUp("no"),
};

const hasKey = (wake, matches) => !wake.outcome && wake.changes.some((change) => matches(rowOf(change).id));
const isStuckKey = (id) => /^backlog (\d*0|\d*5)$/.test(id);

/** The agents' handler of wakes and resumes. It tells the observer of every failure that it injects. */
export class Handler {
  /** By lane: how every wake fails just now. It is `some keys`, or else one of `errorOf`. */
  outages = new Map();
  /** Wakes fail and run long at random. */
  isFlaky = false;

  constructor(simulation) {
    this.simulation = simulation;
    /** Calls ask for waits and approvals. */
    this.isAsking = simulation.scenario.features.has("waits");
  }

  async handle(member, wake) {
    const { dice, observer, counts, cast, source, scenario } = this.simulation;
    const call = observer.wakeBegan(member.name, wake);
    const interrupt = () => call.end(this.#interruptionOf(wake.signal));
    member.onEnd.add(interrupt);
    wake.signal.addEventListener("abort", interrupt);
    try {
      if (scenario.agent.spend) this.#spend(wake, call.usage);
      if (scenario.handling[wake.queryId].stale === "abort") await this.#mayRemoveRows(wake);
      const usualMs = scenario.handling[wake.queryId].stale === "abort" ? 1_200 : 300;
      await sleep(member.backend.clock, dice.below(this.isFlaky && dice.chance(0.1) ? 6_000 : usualMs), wake.signal);
      wake.signal.throwIfAborted();
      if (hasKey(wake, (id) => id === "fatal") && counts.add("fatal row")) {
        cast.crash(member.backend);
        await new Promise(() => {});
      }
      if (scenario.agent.spend) this.#spend(wake, call.usage);
      if (this.isAsking) call.requests = await makeRequests(this.simulation, wake, call.group);
      const failure = this.#failureOf(member.name, wake);
      if (failure) {
        call.end(failure);
        throw errorOf[failure](dice);
      }
      call.end("finished");
      for (const request of call.requests) if ("index" in request) decideLater(this.simulation, member.name, request);
      const loopKey = `loop of ${member.name}`;
      if (hasKey(wake, (id) => id === loopKey) && counts.add("loop"))
        await source.emit(wake.queryId, [{ id: loopKey, op: "u" }]);
    } finally {
      member.onEnd.delete(interrupt);
      interrupt();
    }
  }

  /** By chance alone, all the rows of a running wake would seldom go. With `coalesce`, only key 0 is ever deleted. */
  async #mayRemoveRows({ queryId, changes, outcome }) {
    const { dice, source, scenario } = this.simulation;
    const ids = [...new Set(changes.map(({ after }) => after?.id))];
    const mayGo = (id) => (scenario.handling[queryId].coalesce ? id === 0 : typeof id === "number");
    if (outcome || !ids.every(mayGo) || !dice.chance(0.2)) return;
    await source.emit(
      queryId,
      ids.map((id) => ({ id, op: "d" })),
    );
  }

  #interruptionOf({ reason }) {
    if (reason?.name === "TimeoutError") return "timeout";
    return reason?.message.includes("rows have gone") && this.simulation.counts.add("aborted wake")
      ? "aborted"
      : "interrupted";
  }

  /** Reports up to half the reserve of each unit, or leaves the unit out. */
  #spend(wake, usage) {
    const { dice } = this.simulation;
    for (const unit of ["tokens", "cost"].filter(() => dice.chance(0.7))) {
      const amount = (dice.pick([0, 3, 5, 5]) * reserve[unit]) / 10;
      wake.report({ [unit]: amount });
      usage[unit] = (usage[unit] ?? 0) + amount;
    }
  }

  #failureOf(agent, wake) {
    const { dice, counts } = this.simulation;
    const outage = this.outages.get(laneOf(agent, wake.queryId));
    if (outage === "some keys") return hasKey(wake, isStuckKey) && counts.add("stuck key") && "postponed";
    if (outage) return counts.add(`outage: ${outage}`) && outage;
    if (hasKey(wake, (id) => id === "bad")) return counts.add("bad row") && "plain";
    if (!this.isFlaky || !dice.chance(0.2)) return undefined;
    return counts.add("failed wake") && dice.pick(["plain", "briefly postponed", "gave up"]);
  }
}
