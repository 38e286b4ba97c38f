import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger } from "@drasi-agent-router/runtime";
import { numbersIn, queryIds, routerId, subscriberOf } from "./names.ts";

const catalogOf = (ids) => Object.fromEntries(ids.map((id) => [id, { title: id, description: id, key: ["id"] }]));

/** The processes: replicas of the router and of each agent, each started again whenever it ends. */
export class Cast {
  /** Each is `{ name, backend, service, isUp, onEnd, missingQuery }`. */
  members = new Set();
  /** By name: when a process last ended. */
  endedAt = new Map();
  /** The query whose file a router that starts now does not find. */
  missingQuery = undefined;

  constructor(simulation) {
    this.simulation = simulation;
  }

  up(name) {
    return [...this.members].filter((member) => member.name === name && member.isUp);
  }

  get isAllUp() {
    return Object.entries(this.simulation.scenario.replicas).every(([name, count]) => this.up(name).length === count);
  }

  start(name) {
    const { world, log } = this.simulation;
    const member = { name, isUp: false, onEnd: new Set(), missingQuery: this.missingQuery };
    member.backend = world.backend({
      router: (call) => this.#callRouter(member, call),
      postToRouter: (request) => this.#postToRouter(member, request),
    });
    const shared = { routerId, backend: member.backend, log: log?.(name) ?? silentLogger };
    const { router, agent, features } = this.simulation.scenario;
    member.service =
      name === "router"
        ? createRouter({ ...shared, ...router, queries: catalogOf(queryIds.filter((id) => id !== this.missingQuery)) })
        : createAgent({
            ...shared,
            ...agent,
            subscriber: subscriberOf(name),
            onWake: (wake) => this.#wake(member, wake),
            onResume: features.has("waits") ? (resume) => this.#wake(member, resume) : undefined,
            onGap: (gap) => this.members.has(member) && this.simulation.observer.gapReported(name, gap),
          });
    this.members.add(member);
    member.service.start().then(
      () => (member.isUp = true),
      (error) => {
        shared.log.error({ error: error.message }, "Could not start.");
        this.crash(member.backend);
      },
    );
  }

  crash(backend) {
    const member = [...this.members].find((each) => each.backend === backend);
    if (!member) return;
    const { clock, dice } = this.simulation;
    this.members.delete(member);
    this.endedAt.set(member.name, clock.monotonic());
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

  /** Restarts each router that started with another catalog than the present one. */
  rollOutCatalog() {
    for (const router of this.up("router")) if (router.missingQuery !== this.missingQuery) this.stop(router);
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

  #postToRouter({ backend, name }, { path, body }) {
    const { faults, dice, observer } = this.simulation;
    return faults.intercept({ kind: "tool", key: path, backend }, async () => {
      const router = dice.pick(this.up("router"));
      if (!router) throw new Error("No router is up.");
      const response = await router.backend.request({ method: "POST", url: path, body });
      const { read, query_id: queryId } = JSON.parse(body);
      if (read === "page" && response.status === 200) {
        const page = {
          queryId,
          sequence: Number(JSON.parse(response.body).sequence),
          numbers: numbersIn(response.body),
        };
        observer.features.get(name).currentRows.served(page);
      }
      return response;
    });
  }

  #wake(member, wake) {
    // A crash cuts off calls and timers, but code that was already due to run goes on for a moment.
    return this.members.has(member) ? this.simulation.handler.handle(member, wake) : new Promise(() => {});
  }
}
