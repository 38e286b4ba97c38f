import {
  createRouter,
  type Router,
  readDaprSettings,
  readRowOptions,
  readServeSettings,
  type ServeSettings,
} from "@drasi-agent-router/router";
import type { Logger } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { databaseOf } from "./database.ts";
import { embeddedQueries } from "./samples.ts";
import { checkServiceFlags, runService } from "./service.ts";

export interface ServeFlags {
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
    const settings = { ...readServeSettings(process.env), ...flags };
    return flags.embedded === undefined ? onDapr(settings, log) : onFile(flags.embedded, settings, log);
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

function onFile(path: string, settings: ServeFlags & ServeSettings, log: Logger): Router {
  const { port, host, queries, replicas, outbox, drasiServer } = settings;
  const queryConfigPath = embeddedQueries(path, queries, log);
  const routerId = process.env.routerId || "local/router";
  return createRouter({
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
  });
}
