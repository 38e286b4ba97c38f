import { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { measureBulk } from "./bulk.ts";
import { measureLargeResult } from "./large-result.ts";
import { measureLatency } from "./latency.ts";
import { Stage } from "./stage.ts";

const parts = { latency: measureLatency, bulk: measureBulk, large: measureLargeResult };

export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const chosen = Object.entries(parts).filter(([name]) => name.startsWith(filter));
  if (chosen.length === 0) throw new Error(`The parts of sql are ${Object.keys(parts).join(", ")}.`);
  const stage = await Stage.open(scope);
  for (const [, measure] of chosen) {
    const partScope = new Scope();
    await measure(partScope, stage, report).finally(() => partScope.close());
  }
}
