import { setTimeout } from "node:timers/promises";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor } from "../measure/rounds.ts";
import { median, medianRatio, percentile, sum } from "../measure/statistics.ts";
import { type Changes, type Pipeline, startPipeline } from "./pipeline.ts";
import { currentPrograms, releasedCommit, releasedPrograms } from "./programs.ts";

interface Turn {
  readonly rate: number;
  readonly delaysMs: number[];
}

const rounds = 5;
const turnMs = 1_500;
const ours = "ours, as shipped";
const oneWorker = `${releasedCommit}, one worker`;
const tenWorkers = `${releasedCommit}, ten workers (can lose)`;

/** From Drasi's publish, through the router and both sidecars, to one agent's handler. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const [current, released] = [await currentPrograms(scope), await releasedPrograms()];
  const pipelines = {
    [ours]: await startPipeline(scope, current),
    [oneWorker]: await startPipeline(scope, released, asReleased(1)),
    [tenWorkers]: await startPipeline(scope, released, asReleased(10)),
  };
  async function measure(title: string, rows: number): Promise<Record<string, Turn[]>> {
    const contenders = Object.fromEntries(
      Object.entries(pipelines).map(([name, pipeline]) => [name, () => turnOf(pipeline, rows)]),
    );
    await interleave(1, contenders);
    const turns = await interleave(rounds, contenders);
    report.table(
      title,
      Object.entries(turns).map(([name, each]) => {
        const delaysMs = each.flatMap((turn) => turn.delaysMs);
        return {
          Version: name,
          "Rows/s": median(ratesOf(each)),
          "Slowest round": Math.min(...ratesOf(each)),
          "Fastest round": Math.max(...ratesOf(each)),
          "Of one worker": medianRatio(ratesOf(each), ratesOf(turns[oneWorker])),
          "p50 ms": median(delaysMs),
          "p99 ms": percentile(delaysMs, 99),
        };
      }),
    );
    return turns;
  }
  const large = await measure("Events of 1,000 rows, each sent when the last has been handled.", 1_000);
  await measure("The same with events of one row.", 1);
  const ratio = medianRatio(ratesOf(large[ours]), ratesOf(large[oneWorker]));
  report.target(`Whole path with 1,000-row events, of ${oneWorker}`, ratio, { atLeast: 1.5 });
}

/** That release shipped app health checks, and left the rest to Dapr's defaults. */
function asReleased(workers: number): Changes {
  return { agentPubsub: { concurrency: `${workers}`, redeliverInterval: "15s" }, appHealthChecks: true };
}

async function turnOf(pipeline: Pipeline, rows: number): Promise<Turn> {
  const delaysMs: number[] = [];
  const timesMs = await repeatFor(turnMs, async () => delaysMs.push(...(await pipeline.send(rows))));
  const rate = (1000 * delaysMs.length) / sum(timesMs);
  // The writes that follow the last wake must not fall in the next contender's turn.
  await setTimeout(300);
  return { rate, delaysMs };
}

function ratesOf(turns: readonly Turn[] = []): number[] {
  return turns.map(({ rate }) => rate);
}
