import { join } from "node:path";
import { bundle, forecastProcess } from "../../tests/support/bundle.ts";
import { freePort, type Scope } from "../../tests/support/scope.ts";
import { startCommands } from "../measure/commands.ts";
import type { Report } from "../measure/report.ts";
import { median, percentile } from "../measure/statistics.ts";
import type { ForecastingRouter } from "./forecasting-router.ts";

const key = ["id"];
const cases = {
  "Default pacing, and merging": {
    present: { subscription: { key } },
    proposed: { subscription: { coalesce: { quietMs: 30_000 }, where: "after.level > 1" } },
  },
  "Nearly all waiting at once, twice": {
    present: { pacing: { wakesMax: 5 } },
    proposed: { subscription: { key, groupBy: ["customer"] } },
  },
};

/** A forecast of 100,000 changes, run for a router's own process, which routes meanwhile. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const program = await bundle(scope, "bench/forecast/forecasting-router.ts", [], forecastProcess);
  const call = startCommands<ForecastingRouter>(scope, program);
  await call("start", { path: join(scope.directory(), "drasi.db"), port: await freePort() });
  const rows = [];
  for (const [name, request] of Object.entries(cases)) {
    const alone = await call("routeAlone", 4_000);
    const { latenciesMs, seconds, cpuSeconds, peakMiB, result } = await call("routeBesideForecast", request);
    rows.push({
      Options: name,
      Changes: result.changes,
      Wakes: `${result.present.wakes} and ${result.proposed?.wakes}`,
      "Largest backlog": result.present.backlogMax,
      Seconds: seconds,
      "CPU seconds": cpuSeconds,
      "Peak MiB": peakMiB,
      "Routing alone, ms (median, 99th, most)": spread(alone),
      "Beside it": spread(latenciesMs),
    });
    report.target(`forecast, ${name}: peak MiB`, peakMiB, { atMost: 512 });
    const ratio = median(latenciesMs) / median(alone);
    report.target(`forecast, ${name}: median time to route, beside it ÷ alone`, ratio, { atMost: 2 });
    report.target(`forecast, ${name}: longest time to route, ms`, Math.max(...latenciesMs), { atMost: 250 });
  }
  report.table("A forecast of a day's history, with two sets of options", rows);
}

function spread(timesMs: readonly number[]): string {
  return [50, 99, 100].map((rank) => percentile(timesMs, rank).toFixed(1)).join(", ");
}
