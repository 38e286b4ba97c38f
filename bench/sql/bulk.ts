import { setTimeout } from "node:timers/promises";
import { Scope } from "../../tests/support/scope.ts";
import type { Cell, Report } from "../measure/report.ts";
import type { Contender, Timing } from "./contender.ts";
import type { Stage } from "./stage.ts";

const rows = 20_000;
const warmUpRows = 2_000;

/** Every row of 20,000 changed by one statement. Contenders run alone, since an idle one of ours still reads. */
export async function measureBulk(_: Scope, stage: Stage, report: Report): Promise<void> {
  const contenders: Record<string, (scope: Scope) => Promise<Contender>> = {
    "graphile-worker, batching": (scope) => stage.startGraphile(scope, rows, { isBatching: true }),
    "Ours, default settings": (scope) => stage.startOurs(scope, rows, {}),
    "Ours, default settings and a `key`": (scope) => stage.startOurs(scope, rows, { key: ["id"] }),
    "Ours, `batchSize: 1000`": (scope) => stage.startOurs(scope, rows, { pacing: { batchSize: 1_000 } }),
  };
  const table: Record<string, Cell>[] = [];
  for (const [name, start] of Object.entries(contenders)) {
    const scope = new Scope();
    const { statementMs, commitToHandlerMs } = await start(scope)
      .then(warmAndTime)
      .finally(() => scope.close());
    table.push({
      Contender: name,
      "The statement, ms": statementMs,
      "Commit to the last row, ms": commitToHandlerMs,
      "Rows/s": (rows * 1_000) / commitToHandlerMs,
    });
  }
  report.table("20,000 rows in one statement", table);
}

async function warmAndTime(contender: Contender): Promise<Timing> {
  await contender.update(warmUpRows);
  // Lets it finish its bookkeeping, and lets a query of ours rest.
  await setTimeout(1_000);
  return contender.update(rows);
}
