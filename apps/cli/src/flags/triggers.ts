import type { Command } from "commander";
import type { TriggersFlags } from "../triggers.ts";
import { databaseOption } from "./database-option.ts";
import type { Finish } from "./finish.ts";

export function addTriggers(program: Command, finish: Finish): void {
  program
    .command("triggers")
    .description("print the SQL that makes PostgreSQL announce each write, so that queries are read at once")
    .option("--queries <folder>", "the router's query files (default: $QueryConfigPath)")
    .addOption(databaseOption())
    .addHelpText(
      "after",
      `
It connects only to find the tables that the queries read, and changes nothing. Apply the SQL as the tables' owner.

Example:
  drasi-agent-router triggers --queries queries --database postgres://reader@localhost/shop > triggers.sql`,
    )
    .action(async (flags: TriggersFlags) => finish(await (await import("../triggers.ts")).triggers(flags)));
}
