import { CodedError, describeError } from "@drasi-agent-router/runtime";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import type { EmitFlags } from "./emit.ts";
import type { McpReactionFlags } from "./mcp-reaction.ts";
import type { ServeFlags } from "./serve.ts";
import { printError } from "./terminal.ts";

/** Resolves with the exit code: 0 for success, 1 when the work failed, 2 for bad flags or configuration. */
export async function main(argv: readonly string[]): Promise<number> {
  let exitCode = 0;
  const program = new Command(manifest.name)
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see the flags and an example.")
    .exitOverride();

  // Each command's file is loaded only when it runs, so that --help does not wait for a server's dependencies.
  program
    .command("demo")
    .description("watch two agents subscribe and wake on sample events; needs nothing but Node")
    .addHelpText("after", "\nExample:\n  drasi-agent-router demo")
    .action(async () => {
      exitCode = await (await import("./demo.ts")).demo();
    });
  serveCommand(program).action(async (flags: ServeFlags) => {
    exitCode = await (await import("./serve.ts")).serve(flags);
  });
  mcpReactionCommand(program).action(async (flags: McpReactionFlags) => {
    exitCode = await (await import("./mcp-reaction.ts")).mcpReaction(flags);
  });
  emitCommand(program).action(async (flags: EmitFlags) => {
    exitCode = await (await import("./emit.ts")).emit(flags);
  });

  try {
    await program.parseAsync(argv, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    printError(describeError(error));
    return error instanceof CodedError && error.code === "bad_config" ? 2 : 1;
  }
}

function serveCommand(program: Command): Command {
  return program
    .command("serve")
    .description("run the router, beside a Dapr sidecar or on one SQLite file")
    .option("--port <number>", "the port to listen on; 0 picks a free one", parsePort, 8000)
    .option("--host <address>", "the address to listen on (default: $LISTEN_ADDRESS, then 127.0.0.1)")
    .option("--embedded <file>", "keep rules and topics in this SQLite file, and need no Dapr")
    .option("--queries <folder>", "one file per query, named by its ID (default: $QueryConfigPath)")
    .addHelpText(
      "after",
      `
On Dapr, set routerId, egressPubsubName, PubsubName and StateStoreName.
Optional: QueryConfigPath, DAPR_HTTP_PORT, DAPR_API_TOKEN, APP_API_TOKEN, LOG_LEVEL,
REPLICAS, BULK_PUBLISH, and the outbox limits in docs/router.md.
With --embedded, the router is local/router on localhost, and has sample queries unless given a folder.

Example:
  drasi-agent-router serve --embedded drasi.db`,
    );
}

function mcpReactionCommand(program: Command): Command {
  return program
    .command("mcp-reaction")
    .description("serve each query's rows and changes to MCP clients, beside a Dapr sidecar or on one SQLite file")
    .option("--port <number>", "the port for MCP; 0 picks a free one (default: $port, then 3000)", parsePort)
    .option("--host <address>", "the address for MCP (default: $MCP_LISTEN_ADDRESS, then 127.0.0.1)")
    .option("--events-port <number>", "the local port for events (default: 80, or 8000 with --embedded)", parsePort)
    .option("--embedded <file>", "keep the rows in this SQLite file, and need no Dapr")
    .option("--queries <folder>", "one file per query, named by its ID (default: $QueryConfigPath)")
    .addHelpText(
      "after",
      `
On Dapr, set PubsubName. Rows come from Drasi's view service unless ROWS_FROM=events.
docs/mcp-reaction.md lists the other variables, and docs/mcp-server.md those for TLS and auth.
With --embedded it has sample queries unless given a folder, and "emit" sends it changes.

Example:
  drasi-agent-router mcp-reaction --embedded live.db`,
    );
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

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("A port is a whole number from 0 to 65535.");
}
