import { setTimeout } from "node:timers/promises";
import type { Scope } from "../../tests/support/scope.ts";
import type { Cell, Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, percentile } from "../measure/statistics.ts";
import type { Contender } from "./contender.ts";
import type { Stage } from "./stage.ts";

const rows = 100;
const warmUpCommits = 300;
const atOnce = { pacing: { batchWaitMs: 0 } };
const targetName = "Ours, `batchWaitMs: 0`";

/** The pause is random, so that commits fall at every point of a poller's cycle. */
function afterPause(contender: Contender, spreadMs = 25): () => Promise<number> {
  return async () => {
    await setTimeout(25 + Math.random() * spreadMs);
    return (await contender.update()).commitToHandlerMs;
  };
}

async function backToBack(contender: Contender): Promise<number[]> {
  const timesMs: number[] = [];
  while (timesMs.length < warmUpCommits) timesMs.push((await contender.update()).commitToHandlerMs);
  return timesMs;
}

function tableOf(timesMs: Record<string, number[]>, baselineMs: number): Record<string, Cell>[] {
  return Object.entries(timesMs).map(([name, times]) => ({
    Contender: name,
    Commits: times.length,
    "p50 ms": median(times),
    "p99 ms": percentile(times, 99),
    "× graphile-worker": median(times) / baselineMs,
  }));
}

/** One changed row in a result of 100, from its commit to the handler. */
export async function measureLatency(scope: Scope, stage: Stage, report: Report): Promise<void> {
  const batching = await stage.startGraphile(scope, rows, { isBatching: true });
  const plain = await stage.startGraphile(scope, rows, { isBatching: false });
  const ours = await stage.startOurs(scope, rows, atOnce);
  const served = await stage.startOurs(scope, rows, { ...atOnce, isServed: true });
  for (const contender of [batching, plain, ours, served]) await backToBack(contender);

  const fast = await interleave(200, {
    "graphile-worker, batching": afterPause(batching),
    "graphile-worker, its defaults": afterPause(plain),
    [targetName]: afterPause(ours),
    "The same, with `serve` in another process": afterPause(served),
  });
  const baselineMs = Math.min(median(fast["graphile-worker, batching"]), median(fast["graphile-worker, its defaults"]));
  const unpaused = { "graphile-worker": await backToBack(plain), [targetName]: await backToBack(ours) };

  const slow = await interleave(25, {
    "Ours, default settings": afterPause(await stage.startOurs(scope, rows, {})),
    "Ours, `batchWaitMs: 0` and a `key`": afterPause(await stage.startOurs(scope, rows, { ...atOnce, key: ["id"] })),
    "Ours, default settings and a `key`": afterPause(await stage.startOurs(scope, rows, { key: ["id"] })),
    "Ours, default settings and no trigger": afterPause(
      await stage.startOurs(scope, rows, { hasTrigger: false }),
      1_000,
    ),
  });

  report.table("One row of 100, from its commit to the handler", tableOf({ ...fast, ...slow }, baselineMs));
  report.table("With no pause before a commit", tableOf(unpaused, median(unpaused["graphile-worker"])));
  report.target("Commit to handler, over graphile-worker's", median(fast[targetName]) / baselineMs, { atMost: 2 });
}
