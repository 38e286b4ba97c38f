import { writeFile } from "node:fs/promises";
import { createRouter, type Router, readDaprSettings } from "@drasi-agent-router/router";
import { ConfigError, describeError, type Logger } from "@drasi-agent-router/runtime";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";
import { levels, pino } from "pino";
import { samplePath } from "./samples.ts";

export interface ServeFlags {
  readonly port: number;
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
  const router = flags.embedded === undefined ? onDapr(flags, log) : onFile(flags.embedded, flags, log);
  await router.start();
  return { log, router };
}

function onDapr({ port, queries }: ServeFlags, log: Logger): Router {
  const { routerId, inboundBroker, egressBroker, stateStoreName, queryConfigPath } = readDaprSettings(process.env);
  const backend = dapr({ pubsubName: egressBroker, stateStoreName, port });
  return createRouter({ routerId, backend, inboundBroker, queryConfigPath: queries ?? queryConfigPath, log });
}

function onFile(path: string, { port, queries }: ServeFlags, log: Logger): Router {
  if (path === "") throw new ConfigError("--embedded needs a file name.");
  const given = queries ?? (process.env.QueryConfigPath || undefined);
  const queryConfigPath = given ?? samplePath("queries");
  if (given === undefined) log.info({ queryConfigPath }, "Using the sample queries. Give your own with --queries.");
  const routerId = process.env.routerId || "local/router";
  return createRouter({ routerId, backend: embedded({ path, port }), queryConfigPath, log });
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
