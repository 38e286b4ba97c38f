import type { Command } from "commander";
import type { Finish } from "./finish.ts";
import { operatorCommand } from "./operating.ts";

const load = (): Promise<typeof import("../operating/history.ts")> => import("../operating/history.ts");

export function addHistory(program: Command, finish: Finish): void {
  const history = program.command("history").description("export a query's past changes, or erase a row's");
  operatorCommand(history, "export", {
    does: "print a span of history as JSON Lines, which emit --file, forecast and the test router take",
    of: "router",
    notes: "--url may also be an MCP reaction's events port.",
    examples: ["history export --query late-parcels --since 1d > yesterday.jsonl"],
  })
    .requiredOption("--query <id>", "the query")
    .option("--since <time>", "a span back from now, such as 1d, or an ISO 8601 time (default: all that is kept)")
    .option("--until <time>", "the same (default: now)")
    .option("--key <column=value...>", "only this row's changes")
    .action(async (flags) => finish(await (await load()).exportHistory(flags)));
  operatorCommand(history, "forget", {
    does: "erase every past change of one row from a query's history",
    of: "router",
    notes:
      'It cannot be undone: "history export" with the same --key shows what would go. It exits with 1 if nothing matches. ' +
      "An MCP reaction has a history of its own: give its events port as --url.",
    examples: ["history forget --query late-parcels --key parcelId=104"],
  })
    .requiredOption("--query <id>", "the query")
    .requiredOption("--key <column=value...>", "the row; repeat it for each key column")
    .option("--all-matching", "let --key name other columns, and erase every row that has those values")
    .action(async (flags) => finish(await (await load()).forgetRow(flags)));
}
