import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { compareScales } from "./scaling.ts";

/** An agent with `groupBy` and `perGroup`, by the number of its groups. */
export function run(scope: Scope, report: Report): Promise<void> {
  return compareScales(scope, report, { source: "bench/consumer/groups-agent.ts", things: "Groups" });
}
