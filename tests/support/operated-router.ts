import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { createRouter } from "@drasi-agent-router/router";

export const routerId = "drasi/router";
export const agent = (agent_name, app_id = "depot") => ({ namespace: "apps", app_id, agent_name });
export const inbox = (name) => agentInboxTopic(routerId, agent(name));
const keyed = { title: "T", description: "D", key: ["id"] };

/** A router on a stepped clock, as if behind a sidecar unless it is `isLocal`. */
export async function operated({
  isLocal = true,
  clock = manualClock(),
  world = memoryWorld({ clock }),
  ...options
} = {}) {
  const [process, log, routes, broken] = [world.backend(), recordingLogger(), [], new Set()];
  const register = (spec) => (routes.push(...spec.routes), process.register(spec));
  const backend = { ...process, isLocal, register };
  const router = createRouter({ routerId, backend, queries: { q: keyed, other: keyed }, log, ...options });
  await clock.until(router.start());
  world.intercept((call, proceed) => (broken.has(call.key) ? Promise.reject(new Error("down")) : proceed()));
  let sequence = 0;

  async function http(method, url, body?, headers = {}) {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    const response = await clock.until(process.request({ method, url, body: text, headers }));
    return { status: response.status, body: response.body.startsWith("{") ? JSON.parse(response.body) : response.body };
  }
  const rule = (name, fields) => ({ query_id: "q", subscriber: agent(name), subscription_incarnation: "1", ...fields });
  return {
    clock,
    world,
    process,
    log,
    router,
    routes,
    broken,
    http,
    get: async (url) => (await http("GET", url)).body,
    post: async (url, body) => (await http("POST", url, body)).body,
    subscribe: (name, fields = {}) =>
      router.callTool("subscribe", rule(name, { operations: ["i", "u", "d"], ...fields })),
    unsubscribe: (name) => router.callTool("unsubscribe", rule(name)),
    async send({ added = "", updated = "", deleted = "", queryId = "q", headers = {} }) {
      const head = `"kind":"change","queryId":"${queryId}","sequence":${++sequence},"sourceTimeMs":5`;
      const json = `{${head},"addedResults":[${added}],"updatedResults":[${updated}],"deletedResults":[${deleted}]}`;
      const event = wrapPackedEvent({ id: `e${sequence}`, queryId, json });
      return (await http("POST", eventRoute(queryId), event, headers)).body.status;
    },
    explain: async (name, id) =>
      (await http("POST", "/admin/explain", { query_id: "q", agent: `apps/depot/${name}`, key: { id } })).body,
    received: (name) => world.messages(inbox(name)).map((text) => JSON.parse(text)),
  };
}
