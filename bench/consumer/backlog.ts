import { startRedis } from "../../tests/support/redis.ts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, timeMs } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import { cpuMs } from "../measure/usage.ts";
import { type Receiver, receivers } from "./receivers.ts";

const changesPerTurn = 500;
const rounds = 15;

interface Turn {
  readonly us: number;
  readonly cpuUs: number;
}

/**
 * Changes with no key, through a sidecar. Each turn admits some and finishes as many, so a backlog keeps its length.
 * The target for memory is in `coalescing`, which tells the index from the caches.
 */
export async function run(scope: Scope, report: Report): Promise<void> {
  const start = await receivers(scope, await startRedis(scope, { persistent: true }));
  const agents = { short: await start("held"), long: await start("held") };
  await agents.short.deliver(1_000);
  for (let sent = 0; sent < 100_000; sent += 10_000) await agents.long.deliver(10_000);

  const turns = { short: () => takeTurn(agents.short), long: () => takeTurn(agents.long) };
  await interleave(rounds, turns);
  const results = await interleave(rounds, turns);
  const figures = (name: keyof typeof agents, figure: keyof Turn): number[] =>
    results[name].map((each) => each[figure]);
  const lines = [];
  for (const name of ["short", "long"] as const) {
    lines.push({
      Waiting: await agents[name].ask("/waiting"),
      "µs a change": median(figures(name, "us")),
      "CPU µs": median(figures(name, "cpuUs")),
      "Live MiB": (await agents[name].ask("/heap")) / 2 ** 20,
    });
  }
  report.table("From the inbox to a finished wake, by the length of the journal.", lines);
  const ratio = medianRatio(figures("long", "us"), figures("short", "us"));
  report.target("Time a change, 100,000 waiting over 1,000", ratio, { atMost: 1.5 });
}

async function takeTurn(agent: Receiver): Promise<Turn> {
  const cpuBefore = cpuMs(agent.process);
  const ms = await timeMs(async () => {
    await agent.deliver(changesPerTurn);
    await agent.ask("/release", changesPerTurn);
  });
  return { us: (1000 * ms) / changesPerTurn, cpuUs: (1000 * (cpuMs(agent.process) - cpuBefore)) / changesPerTurn };
}
