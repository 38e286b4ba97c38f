import { once } from "node:events";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createConsoleClient } from "@drasi-agent-router/admin";
import { createAgent } from "@drasi-agent-router/consumer";
import { silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { recordingLogger } from "@drasi-agent-router/runtime/testing";
import { createRouterWithConsole } from "../../apps/cli/src/console.ts";
import { eventually } from "./eventually.ts";
import { freePort } from "./scope.ts";

export const tokens = { admin: "admin-token", viewer: "view-token" };
const keyed = { title: "T", description: "D", key: ["id"] };

/** `fetch` would not send a Host of our choosing. */
export async function send(url, { method = "GET", headers = {}, body } = {}) {
  const sent = request(url, { method, headers: { "content-type": "application/json", ...headers } });
  const [answer] = await once(sent.end(body), "response");
  return { status: answer.statusCode, headers: answer.headers, text: await text(answer) };
}

/** `url` is the page's. */
export async function signIn(url, token) {
  const { headers } = await send(`${url}api/session`, { method: "POST", body: JSON.stringify({ token }) });
  const [cookie] = headers["set-cookie"][0].split(";");
  return { cookie, api: createConsoleClient(url.slice(0, -1), { cookie }) };
}

/** A router with its console on one SQLite file. Query `q` has history, and `plain` has none. */
export async function consoleRig(scope, { access = {}, path = join(scope.directory(), "drasi.db") } = {}) {
  const [port, log, routerId] = [await freePort(), recordingLogger(), "local/router"];
  const [backend, routerUrl] = [embedded({ path, port }), `http://127.0.0.1:${port}`];
  const queries = { q: { ...keyed, history: "1d" }, plain: keyed };
  const served = createRouterWithConsole(
    { routerId, backend, queries, keepRows: ["q"], adminToken: tokens.admin, log },
    { viewToken: tokens.viewer, ...access },
  );
  scope.defer(() => served.stop());
  await served.start();
  const [admin, viewer] = [await signIn(served.url, tokens.admin), await signIn(served.url, tokens.viewer)];

  async function startAgent(name, options = {}) {
    const subscriber = { namespace: "local", app_id: "depot", agent_name: name };
    const agent = createAgent({
      routerId,
      subscriber,
      backend: embedded({ path, routerUrl }),
      log: silentLogger,
      subscriptions: { q: { key: ["id"] } },
      pacing: { batchWaitMs: 0 },
      onWake() {},
      ...options,
    });
    scope.defer(() => agent.stop({ graceMs: 0 }));
    await agent.start();
    return Object.assign(agent, { name: `local/depot/${name}`, subscriber });
  }

  return {
    url: served.url,
    routerUrl,
    path,
    backend,
    log,
    served,
    admin,
    viewer,
    api: admin.api,
    startAgent,
    insert: (after, query_id = "q") => admin.api.sendTestChange({ query_id, after }),
    /** The row's story, once the first agent's verdict has that reason. */
    storyWith: (id, reason, { query_id = "q", api = admin.api, agent } = {}) =>
      eventually(async () => {
        const story = await api.story({ query_id, key: { id }, agent });
        return story.agents[0]?.verdict?.reason === reason && story;
      }),
  };
}
