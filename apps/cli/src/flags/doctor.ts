import { type Command, Option } from "commander";
import type { DoctorFlags } from "../doctor.ts";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

export function addDoctor(program: Command, finish: Finish): void {
  program
    .command("doctor")
    .description("check a router's configuration and its Dapr sidecar, and say how to fix what is wrong")
    .addOption(
      new Option("--metrics-port <number>", "the sidecar's metrics port, which shows its retry policy")
        .env("DAPR_METRICS_PORT")
        .argParser(wholeNumber(1, 65_535))
        .default(9090),
    )
    .option("--queries <folder>", "the router's query files (default: $QueryConfigPath)")
    .option("--no-canary", "publish nothing to the egress broker")
    .option("--json", "print one JSON object")
    .addHelpText(
      "after",
      `
Run it where the router runs, with the same variables. It wakes no agent.
Exit codes: 0 passed, 1 a check failed, 2 bad flags, 3 none failed but one could not tell.

Example:
  kubectl -n drasi-system exec deploy/sre-router-reaction -c reaction -- drasi-agent-router doctor`,
    )
    .action(async (flags: DoctorFlags) => finish(await (await import("../doctor.ts")).doctor(flags)));
}
