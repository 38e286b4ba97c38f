import { type Command, Option } from "commander";
import type { DoctorFlags } from "../doctor.ts";
import { databaseOption } from "./database-option.ts";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

export function addDoctor(program: Command, finish: Finish): void {
  program
    .command("doctor")
    .description(
      "check a router's configuration, its SQL queries and its Dapr sidecar, and say how to fix what is wrong",
    )
    .addOption(
      new Option("--metrics-port <number>", "the sidecar's metrics port, which shows its retry policy")
        .env("DAPR_METRICS_PORT")
        .argParser(wholeNumber(1, 65_535))
        .default(9090),
    )
    .option("--queries <folder>", "the router's query files (default: $QueryConfigPath)")
    .addOption(databaseOption())
    .option("--embedded <file>", "the router runs on this SQLite file, so there is no sidecar to check")
    .option("--no-canary", "publish nothing to the egress broker")
    .option("--json", "print one JSON object")
    .addHelpText(
      "after",
      `
Run it where the router runs, with the same variables. It wakes no agent.
It runs each query that has sql. Unlike the log, it shows the database's own errors, which can quote a row.
Exit codes: 0 passed, 1 a check failed, 2 bad flags, 3 none failed but one could not tell.

Example:
  drasi-agent-router doctor --queries queries --database postgres://reader@localhost/shop
  kubectl -n drasi-system exec deploy/sre-router-reaction -c reaction -- drasi-agent-router doctor`,
    )
    .action(async (flags: DoctorFlags) => finish(await (await import("../doctor.ts")).doctor(flags)));
}
