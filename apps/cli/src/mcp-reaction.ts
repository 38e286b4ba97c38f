import {
  createMcpReaction,
  hasSqlQueries,
  readGatewaySettings,
  readRowSettings,
} from "@drasi-agent-router/mcp-reaction";
import { componentName, optionalVariable } from "@drasi-agent-router/reaction";
import type { Backend } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { databaseOf } from "./database.ts";
import { embeddedQueries } from "./samples.ts";
import { checkServiceFlags, runService } from "./service.ts";

export interface McpReactionFlags {
  readonly port?: number;
  readonly host?: string;
  readonly eventsPort?: number;
  readonly embedded?: string;
  readonly queries?: string;
  readonly drasiServer?: string;
  readonly database?: string;
}

export function mcpReaction(flags: McpReactionFlags): Promise<number> {
  return runService("MCP reaction", (log) => {
    const { embedded: path, eventsPort, queries, drasiServer } = flags;
    checkServiceFlags(flags);
    const settings = readGatewaySettings(process.env);
    const gateway = { ...settings, port: flags.port ?? settings.port, host: flags.host ?? settings.host };
    const rows = { ...readRowSettings(process.env, { isOnDapr: path === undefined }), database: databaseOf(flags) };
    const host = optionalVariable(process.env, "LISTEN_ADDRESS");
    if (path !== undefined) {
      const queryConfigPath = embeddedQueries(path, queries, log);
      const backend = embedded({ path, port: eventsPort ?? 8000, host });
      return createMcpReaction({ ...rows, backend, queryConfigPath, gateway, drasiServer, log });
    }
    const queryConfigPath = queries ?? (process.env.QueryConfigPath || "/etc/queries");
    const keepsRows = rows.viewService === undefined || hasSqlQueries(queryConfigPath);
    const backend = onDapr({ port: eventsPort ?? 80, host }, keepsRows);
    return createMcpReaction({ ...rows, backend, queryConfigPath, gateway, isFedByDrasi: true, log });
  });
}

function onDapr(address: { port: number; host: string | undefined }, keepsRows: boolean): Backend {
  const pubsubName = componentName(
    process.env,
    "PubsubName",
    "the Dapr pub/sub component on which Drasi publishes results",
  );
  // Drasi gives an MCP reaction no store, and with a view service none is ever called.
  const stateStoreName = keepsRows
    ? componentName(process.env, "StateStoreName", "the Dapr state store that holds the rows")
    : "none";
  return dapr({ pubsubName, stateStoreName, ...address });
}
