import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { onTestFinished, vi } from "vitest";
import { command, listen } from "./commands.ts";
import { eventually, freePort, testScope } from "./index.ts";

export const tokens = { ADMIN_TOKEN: "of-router", AGENT_ADMIN_TOKEN: "of-agent" };
export const keyed = { title: "T", description: "D", key: ["id"] };

/** A router and an agent on one SQLite file, each behind its own port and token. */
export async function running({
  queries = { q: keyed },
  onWake = (_wake): unknown => undefined,
  options = {},
  keepRows = false,
} = {}) {
  const [directory, port] = [testScope().directory(), await freePort()];
  const [path, url, routerId] = [join(directory, "drasi.db"), `http://127.0.0.1:${port}`, "local/router"];
  let routerBackend;
  const startRouter = async () => {
    routerBackend = embedded({ path, port });
    const router = createRouter({
      routerId,
      queries,
      keepRows,
      adminToken: tokens.ADMIN_TOKEN,
      backend: routerBackend,
    });
    onTestFinished(() => router.stop());
    await router.start();
    return router;
  };
  let router = await startRouter();
  const subscriber = { namespace: "local", app_id: "depot", agent_name: "Dispatcher" };
  const agent = createAgent({
    routerId,
    subscriber,
    backend: embedded({ path, routerUrl: url }),
    log: silentLogger,
    onWake,
    ...options,
  });
  onTestFinished(() => agent.stop());
  await agent.start();
  const agentUrl = await listen(agent.adminHandler({ token: tokens.AGENT_ADMIN_TOKEN }));
  const ofRouter = (words) => command(`${words} --url ${url}`, tokens);
  const ofAgent = (words, env = tokens) => command(`${words} --agent-url ${agentUrl}`, { ...env, ROUTER_URL: url });
  const explain = async (id) => (await ofAgent(`explain --query q --key id=${id} --json`)).json();
  return {
    agent,
    agentUrl,
    url,
    directory,
    ofRouter,
    ofAgent,
    emit: (row) => command(["emit", "--url", url, "--query", "q", "--after", JSON.stringify(row)]),
    explained: (id, reason) =>
      eventually(() => explain(id).then((answer) => answer.reason === reason && answer), { withinMs: 15_000 }),
    stopRouter: () => router.stop(),
    loseNextPublish: () => vi.spyOn(routerBackend.publisher, "publish").mockResolvedValueOnce(undefined),
    restartRouter: () => router.stop().then(async () => (router = await startRouter())),
  };
}

/** Runs the command that `explain` ended its advice with. */
export const follow = ({ next }) => command(next.split("drasi-agent-router ").at(-1), tokens);
