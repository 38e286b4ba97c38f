import { type Command, Option } from "commander";
import type { EmitFlags } from "../emit.ts";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

export function addDemoAndEmit(program: Command, finish: Finish): void {
  program
    .command("demo")
    .description("watch agents wake on sample Drasi events and on an UPDATE in SQLite; needs nothing but Node")
    .option("--live", "keep running with a busy sample shop and four agents, and serve the console")
    .addOption(
      new Option("--port <number>", "the console's port; implies --live (default: any free one)")
        .argParser(wholeNumber(0, 65_535))
        .implies({ live: true }),
    )
    .addHelpText("after", "\nExample:\n  drasi-agent-router demo\n  drasi-agent-router demo --live")
    .action(async ({ live, port = 0 }: { live?: boolean; port?: number }) => {
      if (live) finish(await (await import("../demo/live/live-demo.ts")).liveDemo({ port }));
      else finish(await (await import("../demo.ts")).demo());
    });
  emitCommand(program).action(async (flags: EmitFlags) => finish(await (await import("../emit.ts")).emit(flags)));
}

function emitCommand(program: Command): Command {
  const rowFlags = ["query", "before", "after", "sequence"];
  return program
    .command("emit")
    .description("send a running router or MCP reaction one changed row, or a file of packed events")
    .option("--url <url>", "the router, or the MCP reaction's events port", "http://127.0.0.1:8000")
    .option("--query <id>", "the query whose row changed")
    .option("--after <json>", "the row now; alone, this is an insert")
    .option("--before <json>", "the row as it was; alone, this is a delete, and with --after an update")
    .option("--sequence <number>", "the event's sequence (default: the time in milliseconds)")
    .addOption(new Option("--file <path>", "JSON Lines of packed events; - for standard input").conflicts(rowFlags))
    .addHelpText(
      "after",
      `
Exits with 1 if any event is not accepted. Sends APP_API_TOKEN if it is set.

Examples:
  drasi-agent-router emit --query late-parcels --after '{"parcelId": 104, "depot": "Hull"}'
  drasi-agent-router emit --file events.jsonl`,
    );
}
