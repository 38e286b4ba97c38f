import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { compareScales } from "./scaling.ts";

/** An agent that waits for rows, by the number of its open waits. */
export function run(scope: Scope, report: Report): Promise<void> {
  return compareScales(scope, report, { source: "bench/consumer/waits-agent.ts", things: "Open waits" });
}
