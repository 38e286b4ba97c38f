import { type Agent, type AgentOptions, createAgent, type Wake } from "@drasi-agent-router/consumer";
import { encodeJson, type Operation } from "@drasi-agent-router/contracts";
import { CodedError, silentLogger, sleep, systemClock } from "@drasi-agent-router/runtime";
import { print } from "../terminal.ts";

export interface Role {
  readonly name: string;
  readonly queryId: string;
  readonly operations: Operation[];
  readonly instructions: string;
}

/** Starts an agent and subscribes it. The caller of a scene stops it afterwards. */
export type StartAgent = (role: Role) => Promise<Agent>;

const verbs: Record<Operation, string> = { i: "insert", u: "update", d: "delete" };

/** An agent that prints its wakes. */
export function createDemoAgent(role: Role, router: Pick<AgentOptions, "routerId" | "backend">): Agent {
  return createAgent({
    ...router,
    subscriber: { namespace: "local", app_id: "demo", agent_name: role.name },
    log: silentLogger,
    onWake: (wake) => showWake(role, wake),
  });
}

export async function subscribe(agent: Agent, { name, queryId, operations, instructions }: Role): Promise<void> {
  await agent.subscribe(queryId, { operations, instructions });
  print(`${name} subscribes to each ${operations.map((op) => verbs[op]).join(" and ")} in ${queryId}.`);
}

/** Waits until the agents have handled that many changes between them. */
export async function untilHandled(agents: readonly Agent[], count: number): Promise<void> {
  for (const deadline = systemClock.now() + 60_000; systemClock.now() < deadline; await sleep(systemClock, 20)) {
    const statuses = await Promise.all(agents.map((agent) => agent.status()));
    if (statuses.reduce((sum, { counts }) => sum + counts.handled, 0) >= count) return;
  }
  throw new CodedError("timeout", "The demo's agents did not wake within a minute.");
}

function showWake({ name }: Role, { changes, instructions }: Wake): void {
  for (const { op, before, after } of changes) {
    print(`  ${name} woke on the ${verbs[op]}: "${instructions}"`);
    if (before) print(`    before ${encodeJson(before)}`);
    if (after) print(`    after  ${encodeJson(after)}`);
  }
}
