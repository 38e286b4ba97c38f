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
  readonly history?: string;
}

export function mcpReaction(flags: McpReactionFlags): Promise<number> {
  return runService("MCP reaction", (log) => {
    const { embedded: path, eventsPort, queries, drasiServer } = flags;
    checkServiceFlags(flags);
    const settings = readGatewaySettings(process.env);
    const gateway = { ...settings, port: flags.port ?? settings.port, host: flags.host ?? settings.host };
    const rows = { ...readRowSettings(process.env, { isOnDapr: path === undefined }), database: databaseOf(flags) };
    const history = flags.history ?? optionalVariable(process.env, "HISTORY");
    const common = { ...rows, gateway, history, adminToken: optionalVariable(process.env, "ADMIN_TOKEN"), log };
    const host = optionalVariable(process.env, "LISTEN_ADDRESS");
    if (path !== undefined) {
      const queryConfigPath = embeddedQueries(path, queries, log);
      const backend = embedded({ path, port: eventsPort ?? 8000, host });
      return createMcpReaction({ ...common, backend, queryConfigPath, drasiServer });
    }
    const queryConfigPath = queries ?? (process.env.QueryConfigPath || "/etc/queries");
    const keepsRows = rows.viewService === undefined || hasSqlQueries(queryConfigPath);
    const hasStore = keepsRows || Boolean(process.env.StateStoreName);
    const backend = onDapr({ port: eventsPort ?? 80, host }, hasStore);
    return createMcpReaction({ ...common, backend, queryConfigPath, hasStore, isFedByDrasi: true });
  });
}

function onDapr(address: { port: number; host: string | undefined }, hasStore: boolean): Backend {
  const pubsubName = componentName(
    process.env,
    "PubsubName",
    "the Dapr pub/sub component on which Drasi publishes results",
  );
  // Drasi gives an MCP reaction no store, and with a view service it needs none.
  const stateStoreName = hasStore
    ? componentName(process.env, "StateStoreName", "the Dapr state store that holds the rows")
    : "none";
  return dapr({ pubsubName, stateStoreName, ...address });
}
