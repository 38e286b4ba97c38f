import { join } from "node:path";
import { bundle } from "../../tests/support/bundle.ts";
import type { Scope } from "../../tests/support/scope.ts";
import { type Call, startCommands } from "../measure/commands.ts";
import type { Cell, Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import type { ExplainedAgent } from "./explain-agent.ts";

const [short, long] = [1_000, 100_000];
const rounds = 51;

/** An agent's admin routes, by the length of its journal. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const program = await bundle(scope, "bench/consumer/explain-agent.ts");
  const start = async (waiting: number): Promise<Call<ExplainedAgent>> => {
    const call = startCommands<ExplainedAgent>(scope, program);
    await call("start", { path: join(scope.directory(), "drasi.db"), waiting });
    return call;
  };
  const [small, large] = [await start(short), await start(long)];

  const lines: Record<string, Cell>[] = [];
  for (const route of ["explain", "status", "approvals"] as const) {
    const times = await interleave(rounds, { short: () => small("ask", route), long: () => large("ask", route) });
    lines.push({
      Route: route,
      "1,000 waiting: first": times.short[0],
      "1,000: median": median(times.short),
      "100,000: first": times.long[0],
      "100,000: median": median(times.long),
    });
    report.target(`An agent's ${route}, 100,000 waiting over 1,000`, medianRatio(times.long, times.short), {
      atMost: 2,
    });
  }
  report.table("An agent's admin routes, in ms.", lines);

  const { ms, stallMs } = await large("askCold");
  report.table("The first explain at a replica that has indexed nothing.", [
    { Waiting: long, ms, "Longest stall, ms": stallMs },
  ]);
  report.target("That explain's longest stall, over its whole time", stallMs / ms, { atMost: 0.1 });
}
