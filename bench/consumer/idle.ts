import { join } from "node:path";
import { bundle } from "../../tests/support/bundle.ts";
import { Scope } from "../../tests/support/scope.ts";
import { startCommands } from "../measure/commands.ts";
import type { Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import type { IdleAgents } from "./idle-agents.ts";

const idleAgents = 2_000;
const warmUpAgents = 300;
const settleMs = 15_000;
const restMs = 60_000;
const parts = { creating: timeCreating, resting: countCalls };

/** Thousands of agents in one process. */
export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const chosen = Object.entries(parts).filter(([name]) => name.startsWith(filter));
  if (chosen.length === 0) throw new Error(`The parts of idle are ${Object.keys(parts).join(", ")}.`);
  const program = await bundle(scope, "bench/consumer/idle-agents.ts");
  for (const [, measure] of chosen) await measure(scope, program, report);
}

const newPath = (scope: Scope): string => join(scope.directory(), "drasi.db");

/** Each turn has a new process, which is warmed first: compiling would weigh more on the smaller count. */
async function timeCreating(scope: Scope, program: string, report: Report): Promise<void> {
  const turnOf = (count: number) => async () => {
    const turnScope = new Scope();
    try {
      const call = startCommands<IdleAgents>(turnScope, program);
      await call("add", { path: newPath(scope), count: warmUpAgents });
      await call("stopAll");
      const { create, start } = await call("add", { path: newPath(scope), count });
      return { count, createMs: create.cpuMs, startMs: start.cpuMs };
    } finally {
      await turnScope.close();
    }
  };
  const { few, many } = await interleave(3, { few: turnOf(1_000), many: turnOf(4_000) });
  report.table(
    "Creating agents, and starting them with one subscription each.",
    [few, many].map((turns) => ({
      Agents: turns[0]?.count,
      "Create, CPU ms": median(turns.map(({ createMs }) => createMs)),
      "Start, CPU ms": median(turns.map(({ startMs }) => startMs)),
    })),
  );
  for (const [name, figure] of [
    ["Creating", "createMs"],
    ["Starting", "startMs"],
  ] as const) {
    const forEachAgent = (turns: typeof few): number[] => turns.map((turn) => turn[figure] / turn.count);
    const ratio = medianRatio(forEachAgent(many), forEachAgent(few));
    report.target(`${name} an agent, among 4,000 over among 1,000`, ratio, { atMost: 1.5 });
  }
}

async function countCalls(scope: Scope, program: string, report: Report): Promise<void> {
  const call = startCommands<IdleAgents>(scope, program);
  await call("add", { path: newPath(scope), count: idleAgents });
  await call("rest", settleMs);
  const { ms, cpuMs, storeCalls, routerCalls, liveBytes } = await call("rest", restMs);
  const rateOf = (calls: number): number => (1000 * calls) / ms / idleAgents;
  report.table("A minute with nothing to do.", [
    {
      Agents: idleAgents,
      "Store calls/s each": rateOf(storeCalls),
      "Router calls/s each": rateOf(routerCalls),
      "% of a core": (100 * cpuMs) / ms,
      "Live MiB": liveBytes / 2 ** 20,
    },
  ]);
  report.target("Store calls a second, for each of 2,000 idle agents", rateOf(storeCalls), { atMost: 0.2 });
}
