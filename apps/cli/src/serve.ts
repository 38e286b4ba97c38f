import { writeFile } from "node:fs/promises";
import {
  createRouter,
  type Router,
  readDaprSettings,
  readServeSettings,
  type ServeSettings,
} from "@drasi-agent-router/router";
import { ConfigError, describeError, type Logger } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { levels, pino } from "pino";
import { samplePath } from "./samples.ts";

export interface ServeFlags {
  readonly port: number;
  readonly host?: string;
  readonly embedded?: string;
  readonly queries?: string;
}

export async function serve(flags: ServeFlags): Promise<number> {
  let isStarting = true;
  const stopping = stopSignal();
  // Start-up may wait long for a sidecar, and has nothing in flight, so there the signal keeps its usual effect.
  void stopping.then((signal) => isStarting && process.kill(process.pid, signal));
  const { log, router } = await start(flags).catch(async (error: unknown) => {
    // Kubernetes makes this file, and Drasi shows what it holds. Elsewhere it is missing, and is not created.
    await writeFile("/dev/termination-log", describeError(error), { flag: "r+" }).catch(() => {});
    throw error;
  });
  isStarting = false;
  log.info({ signal: await stopping }, "Finishing what is in flight.");
  await router.stop();
  log.info({}, "The router has stopped.");
  return 0;
}

async function start(flags: ServeFlags): Promise<{ log: Logger; router: Router }> {
  const log = createLog(process.env.LOG_LEVEL?.toLowerCase() || "info");
  if (flags.host?.trim() === "") throw new ConfigError("--host needs an address, such as 0.0.0.0.");
  const settings = { ...readServeSettings(process.env), ...flags };
  const router = flags.embedded === undefined ? onDapr(settings, log) : onFile(flags.embedded, settings, log);
  await router.start().catch(async (error: unknown) => {
    // A start that fails at the port has already begun work in the background, which would keep the process alive.
    await router.stop();
    throw error;
  });
  return { log, router };
}

function onDapr(settings: ServeFlags & ServeSettings, log: Logger): Router {
  const { port, host, queries, replicas, outbox, bulkPublish } = settings;
  const { routerId, inboundBroker, egressBroker, stateStoreName, queryConfigPath } = readDaprSettings(process.env);
  const backend = dapr({ pubsubName: egressBroker, stateStoreName, port, host, bulk: bulkPublish });
  return createRouter({
    routerId,
    backend,
    inboundBroker,
    queryConfigPath: queries ?? queryConfigPath,
    replicas,
    outbox,
    log,
  });
}

function onFile(path: string, settings: ServeFlags & ServeSettings, log: Logger): Router {
  const { port, host, queries, replicas, outbox } = settings;
  if (path === "") throw new ConfigError("--embedded needs a file name.");
  const given = queries ?? (process.env.QueryConfigPath || undefined);
  const queryConfigPath = given ?? samplePath("queries");
  if (given === undefined) log.info({ queryConfigPath }, "Using the sample queries. Give your own with --queries.");
  const routerId = process.env.routerId || "local/router";
  return createRouter({ routerId, backend: embedded({ path, port, host }), queryConfigPath, replicas, outbox, log });
}

function createLog(level: string): Logger {
  const known = [...Object.keys(levels.values), "silent"];
  if (!known.includes(level)) throw new ConfigError(`LOG_LEVEL must be one of ${known.join(", ")}.`);
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters });
}

/** Only the first signal is caught, so a second one ends the process at once. */
function stopSignal(): Promise<string> {
  return new Promise((resolve) => {
    const onSignal = (signal: string): void => {
      process.off("SIGTERM", onSignal).off("SIGINT", onSignal);
      resolve(signal);
    };
    process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  });
}
