import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Agent, createAgent, type Wake } from "@drasi-agent-router/consumer";
import { encodeJson, type Operation } from "@drasi-agent-router/contracts";
import { resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { CodedError, silentLogger, sleep, systemClock } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { samplePath } from "./samples.ts";
import { print } from "./terminal.ts";

interface Role {
  readonly name: string;
  readonly operations: Operation[];
  readonly instructions: string;
}

interface SampleEvent {
  readonly queryId: string;
  readonly sequence: number;
  readonly addedResults?: unknown[];
  readonly updatedResults?: unknown[];
  readonly deletedResults?: unknown[];
}

const routerId = "local/router";
const queryId = "late-parcels";
const verbs: Record<Operation, string> = { i: "insert", u: "update", d: "delete" };
const roles: Role[] = [
  { name: "Dispatcher", operations: ["i", "u"], instructions: "Tell the depot." },
  { name: "Support", operations: ["d"], instructions: "Tell the customer that it is no longer late." },
];

/** Runs the real router and two real agents on a throwaway SQLite file. */
export async function demo(): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), "drasi-demo-"));
  const path = join(folder, "demo.db");
  const backend = embedded({ path, port: 0 });
  const router = createRouter({ routerId, backend, queryConfigPath: samplePath("queries") });
  const agents: Agent[] = [];
  try {
    await router.start();
    print(`A router is running at ${router.url}, on a temporary SQLite file.`);
    const shared = embedded({ path, routerUrl: router.url as string });
    for (const role of roles) {
      const subscriber = { namespace: "local", app_id: "demo", agent_name: role.name };
      agents.push(
        createAgent({
          routerId,
          subscriber,
          backend: shared,
          log: silentLogger,
          onWake: (wake) => showWake(role, wake),
        }),
      );
    }
    for (const [index, agent] of agents.entries()) await enrol(agent, roles[index] as Role);

    let changeCount = 0;
    for (const json of readFileSync(samplePath("drasi-events.jsonl"), "utf8").trim().split("\n")) {
      const { addedResults = [], updatedResults = [], deletedResults = [], ...event }: SampleEvent = JSON.parse(json);
      const rows = addedResults.length + updatedResults.length + deletedResults.length;
      if (event.queryId !== queryId || rows === 0) continue;
      print("");
      print(`Drasi publishes an event of ${queryId}, with ${rows} changed ${rows === 1 ? "row" : "rows"}.`);
      const message = wrapPackedEvent({ id: `demo-${event.sequence}`, queryId, json });
      await backend.publisher.publish(resultsTopic(queryId), message, { timeoutMs: 5_000 });
      // Each operation has one subscriber.
      await untilHandled(agents, (changeCount += rows));
    }
    showNextSteps();
    return 0;
  } finally {
    await Promise.all(agents.map((agent) => agent.stop()));
    await router.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function enrol(agent: Agent, { name, operations, instructions }: Role): Promise<void> {
  await agent.start();
  const offered = (await agent.listQueries()).map((query) => query.query_id);
  await agent.subscribe(queryId, { operations, instructions });
  print(`${name} lists the queries (${offered.join(", ")})`);
  print(`  and subscribes to each ${operations.map((op) => verbs[op]).join(" and ")} in ${queryId}.`);
}

function showWake({ name }: Role, { changes, instructions }: Wake): void {
  for (const { op, before, after } of changes) {
    print(`  ${name} woke on the ${verbs[op]}: "${instructions}"`);
    if (before) print(`    before ${encodeJson(before)}`);
    if (after) print(`    after  ${encodeJson(after)}`);
  }
}

async function untilHandled(agents: readonly Agent[], count: number): Promise<void> {
  for (const deadline = systemClock.now() + 60_000; systemClock.now() < deadline; await sleep(systemClock, 20)) {
    const statuses = await Promise.all(agents.map((agent) => agent.status()));
    if (statuses.reduce((sum, { counts }) => sum + counts.handled, 0) >= count) return;
  }
  throw new CodedError("timeout", "The demo's agents did not wake within a minute.");
}

function showNextSteps(): void {
  const lines = [
    "",
    'Next, set up "Your first agent" from the README, and run these in three terminals:',
    "  npx drasi-agent-router serve --embedded drasi.db",
    "  node agent.mjs",
    `  npx drasi-agent-router emit --query ${queryId} --after '{"parcelId": 104, "depot": "Hull"}'`,
  ];
  for (const line of lines) print(line);
}
