import { setTimeout } from "node:timers/promises";
import { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import type { Contender, Timing } from "./contender.ts";
import type { Stage } from "./stage.ts";

const rows = 20_000;
const warmUpRows = 2_000;
const rounds = 5;
const baseline = "graphile-worker, batching";
const targetName = "Ours, default settings";

/** Every row of 20,000 changed by one statement. Each turn starts its contender anew, since an idle one of ours still reads. */
export async function measureBulk(_: Scope, stage: Stage, report: Report): Promise<void> {
  const turnOf = (start: (scope: Scope) => Promise<Contender>) => (): Promise<Timing> => {
    const scope = new Scope();
    return start(scope)
      .then(warmAndTime)
      .finally(() => scope.close());
  };
  const timings = await interleave(rounds, {
    [baseline]: turnOf((scope) => stage.startGraphile(scope, rows, { isBatching: true })),
    [targetName]: turnOf((scope) => stage.startOurs(scope, rows, {})),
    "Ours, default settings and a `key`": turnOf((scope) => stage.startOurs(scope, rows, { key: ["id"] })),
    "Ours, `batchSize: 1000`": turnOf((scope) => stage.startOurs(scope, rows, { pacing: { batchSize: 1_000 } })),
  });
  const ratesOf = (turns: Timing[]): number[] => turns.map((turn) => (rows * 1_000) / turn.commitToHandlerMs);
  const ofBaseline = (turns: Timing[]): number => medianRatio(ratesOf(turns), ratesOf(timings[baseline]));
  report.table(
    "20,000 rows in one statement",
    Object.entries(timings).map(([name, turns]) => ({
      Contender: name,
      "The statement, ms": median(turns.map(({ statementMs }) => statementMs)),
      "Rows/s": median(ratesOf(turns)),
      Slowest: Math.min(...ratesOf(turns)),
      Fastest: Math.max(...ratesOf(turns)),
      "Of graphile-worker": ofBaseline(turns),
    })),
  );
  report.target("20,000 rows, of graphile-worker's rate", ofBaseline(timings[targetName]), { atLeast: 0.6 });
}

async function warmAndTime(contender: Contender): Promise<Timing> {
  await contender.update(warmUpRows);
  // Lets it finish its bookkeeping, and lets a query of ours rest.
  await setTimeout(1_000);
  return contender.update(rows);
}
