import { createAgent, GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { sleep, silentLogger } from "@drasi-agent-router/runtime";

export const routerId = "drasi/router";
export const queryIds = ["parcels", "vans"];
export const agentNames = ["A", "B"];
export const subscriberOf = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const queries = Object.fromEntries(queryIds.map((id) => [id, { title: id, description: id, key: ["id"] }]));

/** The processes: replicas of the router and of each agent, each started again whenever it ends. */
export class Cast {
  /** Each is `{ name, backend, service, isUp, onEnd }`. */
  members = new Set();

  constructor(simulation) {
    this.simulation = simulation;
  }

  up(name) {
    return [...this.members].filter((member) => member.name === name && member.isUp);
  }

  start(name) {
    const { world, log } = this.simulation;
    const member = { name, isUp: false, onEnd: new Set() };
    member.backend = world.backend({ router: (call) => this.#callRouter(member, call) });
    const shared = { routerId, backend: member.backend, log: log?.(name) ?? silentLogger };
    const { router, agent } = this.simulation.options;
    member.service =
      name === "router"
        ? createRouter({ ...shared, ...router, queries })
        : createAgent({
            ...shared,
            ...agent,
            subscriber: subscriberOf(name),
            onWake: (wake) => this.#wake(member, wake),
          });
    this.members.add(member);
    member.service.start().then(
      () => (member.isUp = true),
      () => this.crash(member.backend),
    );
  }

  crash(backend) {
    const member = [...this.members].find((each) => each.backend === backend);
    if (!member) return;
    const { clock, dice } = this.simulation;
    this.members.delete(member);
    backend.crash();
    for (const end of member.onEnd) end();
    clock.setTimer(dice.below(3_000), () => this.start(member.name));
  }

  /** As a rollout does. */
  stop(member) {
    member.isUp = false;
    const end = () => this.crash(member.backend);
    member.service.stop({ graceMs: 500 }).then(end, end);
  }

  #callRouter({ backend }, call) {
    const { faults, dice, observer } = this.simulation;
    return faults.intercept({ kind: "tool", key: call.tool, backend }, async () => {
      const router = dice.pick(this.up("router"));
      if (!router) throw new Error("No router is up.");
      const result = await router.service.callTool(call.tool, call.arguments);
      if (call.tool === "subscribe" && !result.isError) await observer.ruleConfirmed(call.arguments);
      return result;
    });
  }

  async #wake(member, wake) {
    // A crash cuts off calls and timers, but code that was already due to run goes on for a moment.
    if (!this.members.has(member)) return new Promise(() => {});
    const { dice, observer, counts, isHealed } = this.simulation;
    const end = observer.wakeBegan(member.name, wake);
    member.onEnd.add(end);
    wake.signal.addEventListener("abort", end);
    try {
      await sleep(member.backend.clock, dice.below(!isHealed && dice.chance(0.1) ? 6_000 : 300), wake.signal);
      wake.signal.throwIfAborted();
      if (!isHealed && dice.chance(0.2) && counts.add("failed wake")) {
        throw dice.pick([new Error("failed"), new RetryAfter(dice.below(2_000)), new GiveUp("no")]);
      }
      observer.wakeFinished(member.name, wake);
    } finally {
      member.onEnd.delete(end);
      end();
    }
  }
}
