import { type Command, Option } from "commander";
import type { ConsoleFlags } from "../console.ts";
import type { McpReactionFlags } from "../mcp-reaction.ts";
import type { ServeFlags } from "../serve.ts";
import { databaseOption } from "./database-option.ts";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

const parsePort = wholeNumber(0, 65_535);

export function addServices(program: Command, finish: Finish): void {
  serveCommand(program).action(async (flags: ServeFlags) => finish(await (await import("../serve.ts")).serve(flags)));
  consoleCommand(program).action(async (flags: ConsoleFlags) =>
    finish(await (await import("../console.ts")).runConsole(flags)),
  );
  mcpReactionCommand(program).action(async (flags: McpReactionFlags) =>
    finish(await (await import("../mcp-reaction.ts")).mcpReaction(flags)),
  );
}

function serveCommand(program: Command): Command {
  return program
    .command("serve")
    .description("run the router, beside a Dapr sidecar or on one SQLite file")
    .option("--port <number>", "the port to listen on; 0 picks a free one", parsePort, 8000)
    .option("--host <address>", "the address to listen on (default: $LISTEN_ADDRESS, then 127.0.0.1)")
    .option("--embedded <file>", "keep rules and topics in this SQLite file, and need no Dapr")
    .option("--drasi-server <url>", "with --embedded, take changes from this Drasi Server; it can lose some")
    .addOption(databaseOption())
    .option("--history <span>", "keep each query's changes this long, such as 7d (default: $HISTORY, then none)")
    .addOption(
      new Option(
        "--rows-from <source>",
        "current rows, for queries without sql (default: $ROWS_FROM, then none)",
      ).choices(["events", "view-service"]),
    )
    .option("--queries <folder>", "one file per query, named by its ID (default: $QueryConfigPath)")
    .option("--console", "with --embedded, serve the console at /console, with every agent in the file")
    .addOption(originOption())
    .addOption(consolePathOption())
    .addHelpText(
      "after",
      `
On Dapr, set routerId, egressPubsubName, PubsubName and StateStoreName.
Optional: QueryConfigPath, DAPR_HTTP_PORT, DAPR_API_TOKEN, APP_API_TOKEN, LOG_LEVEL,
ADMIN_TOKEN, REPLICAS, and the others in docs/reference/router.md.
With --embedded, the router is local/router on localhost, and has sample queries unless given a folder.

Example:
  drasi-agent-router serve --embedded drasi.db
  drasi-agent-router serve --embedded drasi.db --queries queries --database postgres://reader@localhost/shop
  drasi-agent-router serve --embedded drasi.db --queries queries --drasi-server http://127.0.0.1:8080`,
    );
}

function originOption(): Option {
  return new Option("--origin <url...>", "where browsers open the console, if through a proxy or a host name");
}

function consolePathOption(): Option {
  return new Option(
    "--console-path <path>",
    "the console's path, for a proxy that keeps its prefix (default: /console)",
  );
}

function consoleCommand(program: Command): Command {
  return program
    .command("console")
    .description("serve the console for a router and its agents, as on Dapr")
    .addOption(
      new Option("--url <url>", "the router, or its Dapr invoke URL")
        .env("ROUTER_URL")
        .default("http://127.0.0.1:8000"),
    )
    .option("--agent-url <url...>", "each agent's admin handler")
    .option("--port <number>", "the port to listen on; 0 picks a free one", parsePort, 8100)
    .option("--host <address>", "the address to listen on (default: $LISTEN_ADDRESS, then 127.0.0.1)")
    .addOption(originOption())
    .addOption(consolePathOption())
    .addHelpText(
      "after",
      `
ADMIN_TOKEN signs in, and is sent to the router and, unless AGENT_ADMIN_TOKEN is set, to the agents.
VIEW_TOKEN signs in to look: it shows no rows and cannot act. With no token, only loopback is served.
Set DAPR_API_TOKEN for an invoke URL, or APP_API_TOKEN for an app's port.

Example:
  drasi-agent-router console --url http://127.0.0.1:8000 --agent-url http://127.0.0.1:8002`,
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
    .option("--drasi-server <url>", "with --embedded, take changes and rows from this Drasi Server")
    .addOption(databaseOption())
    .option("--history <span>", "keep each query's changes this long, such as 7d (default: $HISTORY, then in memory)")
    .option("--queries <folder>", "one file per query, named by its ID (default: $QueryConfigPath)")
    .addHelpText(
      "after",
      `
On Dapr, set PubsubName. Rows come from Drasi's view service unless ROWS_FROM=events.
docs/reference/mcp-reaction.md lists the other variables, and those for TLS and auth.
With --embedded it has sample queries unless given a folder, and "emit" sends it changes.

Example:
  drasi-agent-router mcp-reaction --embedded live.db`,
    );
}
