import { createAgent } from "@drasi-agent-router/consumer";
import { agentInboxTopic, encodeJson, rowEventId } from "@drasi-agent-router/contracts";
import { wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
// An agent loads this when it first needs it, and the stepped clock would run on meanwhile.
import "../../packages/consumer/src/subscriptions/where.ts";

export const routerId = "drasi/router";
export const subscriber = { namespace: "apps", app_id: "depot", agent_name: "Dispatcher" };
export const inbox = agentInboxTopic(routerId, subscriber);
export const queries = {
  parcels: { title: "Late parcels", description: "Parcels that are late." },
  vans: { title: "Idle vans", description: "Vans that stand still." },
};

/** A real router and real agents on a stepped clock, an in-memory store and an in-memory broker. */
export async function rig() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const log = recordingLogger();
  const wakes = [];
  const calls = [];
  let sequence = 0;
  let adminHeaders = {};

  const self = {
    clock,
    world,
    log,
    wakes,
    calls,
    router: undefined,
    routerBackend: undefined,
    /** Replace it to stand between agents and the router. */
    onCall: (_call, proceed) => proceed(),

    async startRouter(options = {}) {
      adminHeaders = options.adminToken ? { authorization: `Bearer ${options.adminToken}` } : {};
      self.routerBackend?.crash();
      self.routerBackend = world.backend();
      self.router = createRouter({ routerId, backend: self.routerBackend, queries, log, ...options });
      await clock.until(self.router.start());
    },

    create({ onWake, ...options } = {}) {
      const backend = world.backend({
        router: async (call) => (
          calls.push(call), self.onCall(call, () => self.router.callTool(call.tool, call.arguments))
        ),
      });
      const record = (wake) => (wakes.push({ ...wake, at: clock.now() }), onWake?.(wake));
      return Object.assign(createAgent({ routerId, subscriber, backend, log, onWake: record, ...options }), {
        backend,
      });
    },

    async start(options = {}) {
      const agent = self.create(options);
      await clock.until(agent.start());
      return agent;
    },

    /** Publishes one packed event, as Drasi does. */
    async emit({ added = [], updated = [], deleted = [], queryId = "parcels", ...rest }) {
      const head = { kind: "change", queryId, sequence: ++sequence, sourceTimeMs: clock.now(), ...rest };
      const json = encodeJson({ ...head, addedResults: added, updatedResults: updated, deletedResults: deleted });
      await world.publisher.publish(`${queryId}-results`, wrapPackedEvent({ id: `e${sequence}`, queryId, json }), {
        timeoutMs: 1000,
      });
    },

    /** Hands a message straight to the agent, and gives its answer. */
    async deliver(agent, body, topic = agent.inbox) {
      const response = await clock.until(
        agent.backend.request({ method: "POST", url: `/_drasi/inbox/${topic}`, body }),
      );
      return JSON.parse(response.body).status;
    },

    async rules() {
      const request = { method: "GET", url: "/admin/rules", headers: adminHeaders };
      return JSON.parse((await self.routerBackend.request(request)).body).rules;
    },

    incarnation: () => calls.findLast(({ tool }) => tool === "subscribe").arguments.subscription_incarnation,

    /** Steps the clock until the journal has taken this many changes and finished them all. */
    async drained(agent, admitted, withinMs = 600_000) {
      const isDrained = async () => {
        const status = await agent.status();
        return status.admitted >= admitted && status.waiting === 0;
      };
      await clock.until(isDrained, { withinMs });
      return agent.status();
    },

    async deadLetters(agent) {
      const letters = [];
      for await (const letter of agent.deadLetters()) letters.push(letter);
      return letters;
    },
  };
  await self.startRouter();
  return self;
}

/** A delivery as a router would send it. */
export function delivery({
  incarnation,
  seq = 1,
  before,
  after = { id: 1 },
  queryId = "parcels",
  tsMs = 5,
  sourceMs = 1,
  ...data
}) {
  const op = before && after ? "u" : before ? "d" : "i";
  const payload = { source: { queryId, ts_ms: sourceMs }, before, after: after ?? undefined };
  const eventId = rowEventId(queryId, seq, op, 0);
  const event = { op, seq, ts_ms: tsMs, payload };
  return encodeJson({
    specversion: "1.0",
    id: `${eventId}-${tsMs}`,
    source: "test",
    type: "test",
    data: { schemaVersion: 1, routerId, subscriptionIncarnation: incarnation, eventId, event, ...data },
  });
}

/** A rig with one agent that is subscribed to `parcels`. */
export async function subscribed(agentOptions = {}, subscribeOptions = {}) {
  const r = await rig();
  const agent = await r.start(agentOptions);
  await agent.subscribe("parcels", subscribeOptions);
  return { ...r, r, agent, incarnation: r.incarnation() };
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);

export const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

export const never = () => new Promise(() => {});

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

export const failing = (matches) => (call, proceed) => (matches(call) ? Promise.reject(new Error("down")) : proceed());
