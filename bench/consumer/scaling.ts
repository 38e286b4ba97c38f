import { join } from "node:path";
import { bundle } from "../../tests/support/bundle.ts";
import type { Scope } from "../../tests/support/scope.ts";
import { type Call, startCommands } from "../measure/commands.ts";
import type { Cell, Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { sum } from "../measure/statistics.ts";
import type { Cost } from "../measure/usage.ts";

/** A program that holds `count` of something, such as groups. */
export type ScaledAgent = {
  /** Every count is given `changes` to begin with, so that the count is all that differs. */
  start(plan: { path: string; count: number; changes: number }): Promise<void>;
  /** Gives what each of its changes cost. */
  turn(): Promise<Cost>;
  /** Throws unless the agent still holds what it should. */
  check(): Promise<void>;
};

const [few, many] = [100, 10_000];

/** Compares totals and not medians, since compaction comes only in some turns. */
export async function compareScales(
  scope: Scope,
  report: Report,
  { source, things }: { source: string; things: string },
): Promise<void> {
  const program = await bundle(scope, source);
  const start = async (count: number): Promise<Call<ScaledAgent>> => {
    const path = join(scope.directory(), "drasi.db");
    const call = startCommands<ScaledAgent>(scope, program);
    await call("start", { path, count, changes: many });
    return call;
  };
  const [small, large] = await Promise.all([start(few), start(many)]);
  const turns = { few: () => small("turn"), many: () => large("turn") };
  await interleave(3, turns);
  const costs = await interleave(16, turns);
  await Promise.all([small("check"), large("check")]);

  const micros = (name: keyof typeof costs, figure: keyof Cost): number =>
    (1000 * sum(costs[name].map((each) => each[figure]))) / costs[name].length;
  const line = (name: keyof typeof costs, count: number): Record<string, Cell> => ({
    [things]: count,
    "µs a change": micros(name, "ms"),
    "CPU µs": micros(name, "cpuMs"),
  });
  report.table(`${things}, and what a change costs.`, [line("few", few), line("many", many)]);
  for (const [name, figure] of [
    ["time", "ms"],
    ["CPU", "cpuMs"],
  ] as const) {
    const ratio = micros("many", figure) / micros("few", figure);
    report.target(`${things}: ${name} a change, 10,000 over 100`, ratio, { atMost: 2 });
  }
}
