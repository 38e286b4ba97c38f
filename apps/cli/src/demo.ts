import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Agent } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { createDemoAgent, type StartAgent, subscribe } from "./demo/demo-agent.ts";
import { showDrasiEvents } from "./demo/drasi-scene.ts";
import { createTickets, showSqlUpdate } from "./demo/sql-scene.ts";
import { samplePath } from "./samples.ts";
import { print } from "./terminal.ts";

const routerId = "local/router";

/** Runs the real router and real agents in a temporary folder, which goes however the demo ends. */
export async function demo(): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), "drasi-demo-"));
  const removeFolder = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  const onSignal = (signal: NodeJS.Signals): void => {
    removeFolder();
    process.kill(process.pid, signal);
  };
  process.once("SIGINT", onSignal).once("SIGTERM", onSignal);
  try {
    await showScenes(folder);
  } finally {
    process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
    removeFolder();
  }
  print("");
  print('Next, watch a table of your own. Set up "Your first agent" from the README, and run these in two terminals:');
  print(
    "  npx drasi-agent-router serve --embedded drasi.db --queries queries --database app.db --history 7d --console",
  );
  print("  node agent.mjs");
  return 0;
}

async function showScenes(folder: string): Promise<void> {
  const [path, database, queries] = [join(folder, "drasi.db"), join(folder, "tickets.db"), join(folder, "queries")];
  cpSync(samplePath("queries"), queries, { recursive: true });
  createTickets(database, queries);
  const backend = embedded({ path, port: 0 });
  const router = createRouter({ routerId, backend, queryConfigPath: queries, database });
  const agents: Agent[] = [];
  try {
    await router.start();
    print(`A router is running at ${router.url}, on a temporary SQLite file.`);
    const shared = embedded({ path, routerUrl: router.url as string });
    const startAgent: StartAgent = async (role) => {
      const agent = createDemoAgent(role, { routerId, backend: shared });
      agents.push(agent);
      await agent.start();
      await subscribe(agent, role);
      return agent;
    };

    printHeading("1. Changes from Drasi, played from sample events");
    await showDrasiEvents(backend.publisher, startAgent);
    printHeading("2. A change in a real table, in another SQLite file");
    await showSqlUpdate(database, startAgent);
  } finally {
    await Promise.all(agents.map((agent) => agent.stop()));
    await router.stop();
  }
}

function printHeading(text: string): void {
  for (const line of ["", text, "-".repeat(text.length)]) print(line);
}
