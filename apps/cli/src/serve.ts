import {
  createRouter,
  type Router,
  type RouterOptions,
  readDaprSettings,
  readRowOptions,
  readServeSettings,
  type ServeSettings,
} from "@drasi-agent-router/router";
import { ConfigError, type Logger } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { type AccessFlags, accessOf, createRouterWithConsole } from "./console.ts";
import { databaseOf } from "./database.ts";
import { embeddedQueries } from "./samples.ts";
import { checkServiceFlags, runService } from "./service.ts";

export interface ServeFlags extends AccessFlags {
  readonly console?: boolean;
  readonly port: number;
  readonly host?: string;
  readonly embedded?: string;
  readonly queries?: string;
  readonly drasiServer?: string;
  readonly database?: string;
  readonly rowsFrom?: string;
  readonly history?: string;
}

export function serve(flags: ServeFlags): Promise<number> {
  return runService("router", (log) => {
    checkServiceFlags(flags);
    if (flags.console && flags.embedded === undefined) {
      throw new ConfigError('--console needs --embedded FILE. On Dapr, run the "console" command.');
    }
    if (!flags.console && (flags.origin ?? flags.consolePath) !== undefined) {
      throw new ConfigError("--origin and --console-path need --console.");
    }
    const settings = { ...readServeSettings(process.env), ...flags };
    if (flags.embedded === undefined) return onDapr(settings, log);
    const options = onFile(flags.embedded, settings, log);
    return flags.console ? createRouterWithConsole(options, accessOf(flags)) : createRouter(options);
  });
}

function onDapr(settings: ServeFlags & ServeSettings, log: Logger): Router {
  const { port, host, queries, replicas, outbox, bulkPublish, messageBytesMax } = settings;
  const { routerId, inboundBroker, egressBroker, stateStoreName, queryConfigPath } = readDaprSettings(process.env);
  const backend = dapr({ pubsubName: egressBroker, stateStoreName, port, host, bulk: bulkPublish, messageBytesMax });
  return createRouter({
    ...settings.operator,
    ...readRowOptions(process.env, settings.rowsFrom),
    routerId,
    backend,
    inboundBroker,
    queryConfigPath: queries ?? queryConfigPath,
    database: databaseOf(settings),
    history: settings.history,
    replicas,
    outbox,
    log,
  });
}

function onFile(path: string, settings: ServeFlags & ServeSettings, log: Logger): RouterOptions {
  const { port, host, queries, replicas, outbox, drasiServer } = settings;
  const queryConfigPath = embeddedQueries(path, queries, log);
  const routerId = process.env.routerId || "local/router";
  return {
    ...settings.operator,
    ...readRowOptions(process.env, settings.rowsFrom),
    routerId,
    backend: embedded({ path, port, host }),
    queryConfigPath,
    drasiServer,
    database: databaseOf(settings),
    history: settings.history,
    replicas,
    outbox,
    log,
  };
}
