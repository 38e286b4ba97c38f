import { join } from "node:path";
import { bundle } from "../../tests/support/bundle.ts";
import { Scope } from "../../tests/support/scope.ts";
import { type Call, startCommands } from "../measure/commands.ts";
import type { Cell, Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, medianRatio, sum } from "../measure/statistics.ts";
import type { Cost } from "../measure/usage.ts";
import type { CoalescingAgent, Plan } from "./coalescing-agent.ts";

type Start = (plan: Omit<Plan, "path">) => Promise<Call<CoalescingAgent>>;
type Costs = Record<"short" | "long", Cost[]>;

const [short, long] = [1_000, 100_000];
const hotKeys = 100;
const changesPerTurn = 500;
const parts = { distinct: timeDistinctKeys, hot: timeHotKeys, index: weighIndex };

/** An agent with `key` and `coalesce`, by the length of its backlog. */
export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const chosen = Object.entries(parts).filter(([name]) => name.startsWith(filter));
  if (chosen.length === 0) throw new Error(`The parts of coalescing are ${Object.keys(parts).join(", ")}.`);
  const program = await bundle(scope, "bench/consumer/coalescing-agent.ts");
  for (const [, measure] of chosen) {
    const partScope = new Scope();
    const start: Start = async (plan) => {
      const path = join(partScope.directory(), "drasi.db");
      const call = startCommands<CoalescingAgent>(partScope, program);
      await call("start", { ...plan, path });
      return call;
    };
    await measure(start, report).finally(() => partScope.close());
  }
}

/** Each turn admits some changes and finishes as many, so a backlog keeps its length. */
async function timeDistinctKeys(start: Start, report: Report): Promise<void> {
  const turnAt = async (waiting: number): Promise<() => Promise<Cost>> => {
    const call = await start({ keys: undefined, quietMs: 0 });
    await call("fill", waiting);
    return async () => {
      const cost = await call("admitAndFinish", changesPerTurn);
      return forEachChange([cost], changesPerTurn);
    };
  };
  const turns = { short: await turnAt(short), long: await turnAt(long) };
  // Long enough to fill both agents' memories of duplicates and of capped keys.
  await interleave(40, turns);
  reportTimes(report, "Distinct keys", await interleave(40, turns));
}

/**
 * A hot key's changes all finish together, so no backlog of them keeps its length. A turn fills one and drains it:
 * once for the long backlog, and twenty times for the short.
 */
async function timeHotKeys(start: Start, report: Report): Promise<void> {
  const turnAt = async (waiting: number, times: number): Promise<() => Promise<Cost>> => {
    const call = await start({ keys: hotKeys, quietMs: 0 });
    for (let count = 0; count < 10; count++) await call("fillAndDrain", 2_000);
    return async () => {
      const costs: Cost[] = [];
      while (costs.length < times) costs.push(await call("fillAndDrain", waiting));
      return forEachChange(costs, waiting * times);
    };
  };
  const turns = { short: await turnAt(short, 20), long: await turnAt(long, 1) };
  reportTimes(report, `${hotKeys} hot keys`, await interleave(3, turns));
}

function forEachChange(costs: readonly Cost[], changes: number): Cost {
  return { ms: sum(costs.map(({ ms }) => ms)) / changes, cpuMs: sum(costs.map(({ cpuMs }) => cpuMs)) / changes };
}

/** A short backlog's time by the clock holds fixed waits, which would hide growth. So CPU time must meet the target too. */
function reportTimes(report: Report, shape: string, costs: Costs): void {
  const micros = (name: keyof Costs, figure: keyof Cost): number[] => costs[name].map((each) => 1000 * each[figure]);
  const line = (name: keyof Costs, Waiting: number): Record<string, Cell> => ({
    Waiting,
    "µs a change": median(micros(name, "ms")),
    "CPU µs": median(micros(name, "cpuMs")),
  });
  report.table(`${shape}, from the inbox to a finished wake.`, [line("short", short), line("long", long)]);
  for (const [name, figure] of [
    ["time", "ms"],
    ["CPU", "cpuMs"],
  ] as const) {
    const ratio = medianRatio(micros("long", figure), micros("short", figure));
    report.target(`${shape}: ${name} a change, 100,000 waiting over 1,000`, ratio, { atMost: 1.5 });
  }
}

/**
 * The growth of live memory from 50,000 waiting changes to 100,000. They wait for their quiet time, so the scheduler has
 * had to look at each. At default settings the memory of duplicates is still filling then, and counts too. So it is also
 * measured with a memory of 20,000, which is full by then like every other cache.
 */
async function weighIndex(start: Start, report: Report): Promise<void> {
  async function growth(plan: Omit<Plan, "path" | "quietMs">): Promise<{ liveBytes: number; eachBytes: number }> {
    const call = await start({ ...plan, quietMs: 3_600_000 });
    await call("fill", long / 2);
    const half = await call("memory");
    await call("fill", long / 2);
    const whole = await call("memory");
    return { liveBytes: whole.bytes, eachBytes: (whole.bytes - half.bytes) / (whole.waiting - half.waiting) };
  }
  const lines: Record<string, Cell>[] = [];
  for (const [shape, keys] of [
    ["Distinct keys", undefined],
    [`${hotKeys} hot keys`, hotKeys],
  ] as const) {
    const { liveBytes, eachBytes } = await growth({ keys });
    const alone = await growth({ keys, duplicates: { countMax: 20_000 } });
    lines.push({
      Shape: shape,
      "Live MiB at 100,000": liveBytes / 2 ** 20,
      "Bytes a change": eachBytes,
      "With the memory of duplicates full": alone.eachBytes,
    });
    report.target(`${shape}: bytes of index a change`, eachBytes, { atMost: 200 });
  }
  report.table("The index of waiting changes.", lines);
}
