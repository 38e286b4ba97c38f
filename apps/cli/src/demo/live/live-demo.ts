import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Agent, createAgent } from "@drasi-agent-router/consumer";
import { type Backend, silentLogger, sleep, systemClock } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { createRouterWithConsole } from "../../console.ts";
import { print } from "../../terminal.ts";
import { Shop, writeShopQueries } from "./shop.ts";
import { shopAgents } from "./shop-agents.ts";

const routerId = "local/router";
/** The first steps are hurried, so that the console opens on every kind of trouble. */
const opening = { steps: 16, stepMs: 220 };
const stepMs = 1_000;

/** Runs a shop, its agents and the console in a temporary folder, until SIGINT or SIGTERM. */
export async function liveDemo({ port }: { port: number }): Promise<number> {
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  // npx hands on the signal that the terminal has already sent to both, so a second one must not cut the cleaning short.
  process.on("SIGINT", stop).on("SIGTERM", stop).on("SIGHUP", stop);
  const folder = mkdtempSync(join(tmpdir(), "drasi-demo-"));
  try {
    await runShop(folder, port, stopping.signal);
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    process.off("SIGINT", stop).off("SIGTERM", stop).off("SIGHUP", stop);
  }
  return 0;
}

async function runShop(folder: string, port: number, stopping: AbortSignal): Promise<void> {
  const [path, database, queries] = [join(folder, "drasi.db"), join(folder, "shop.db"), join(folder, "queries")];
  writeShopQueries(queries);
  const shop = new Shop(database);
  const served = createRouterWithConsole({
    routerId,
    backend: embedded({ path, port }),
    queryConfigPath: queries,
    database,
  });
  let agents: Agent[] = [];
  try {
    await served.start();
    print("Starting a sample shop: three SQL queries and four agents. No model is called, and the costs are made up.");
    agents = createShopAgents(embedded({ path, routerUrl: served.router.url as string }));
    for (const agent of agents) await agent.start();
    for (let step = 1; !stopping.aborted; step++) {
      shop.step();
      await sleep(systemClock, step <= opening.steps ? opening.stepMs : stepMs);
      if (step === opening.steps) printLink(served.url as string);
    }
  } finally {
    await Promise.all(agents.map((agent) => agent.stop({ graceMs: 0 })));
    await served.stop();
    shop.close();
  }
}

function createShopAgents(backend: Backend): Agent[] {
  return Object.entries(shopAgents).map(([agent_name, options]) => {
    const subscriber = { namespace: "local", app_id: "shop", agent_name };
    return createAgent({ ...options, routerId, subscriber, backend, log: silentLogger });
  });
}

function printLink(url: string): void {
  for (const line of [
    "",
    `The console is at ${url}`,
    "",
    "Things to try there:",
    "  Needs you    Approve a refund.",
    "  Find a row   See why ticket 1001 of urgent-tickets did not wake Support.",
    "  What if      Restock has used up its budget. See what coalesce would save.",
    "",
    "Ctrl-C stops the demo, and removes its files.",
  ]) {
    print(line);
  }
}
