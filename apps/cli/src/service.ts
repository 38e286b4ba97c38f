import { writeFile } from "node:fs/promises";
import { setFlagsFromString } from "node:v8";
import { ConfigError, describeError, type Logger } from "@drasi-agent-router/runtime";
import { levels, pino } from "pino";

interface Service {
  start(): Promise<void>;
  stop(): Promise<void>;
}

export function checkServiceFlags(flags: { host?: string; embedded?: string; drasiServer?: string }): void {
  if (flags.host?.trim() === "") throw new ConfigError("--host needs an address, such as 0.0.0.0.");
  if (flags.drasiServer !== undefined && flags.embedded === undefined) {
    throw new ConfigError("--drasi-server needs --embedded FILE.");
  }
}

/** Starts a service, and stops it on SIGTERM or SIGINT. Resolves with the exit code. */
export async function runService(name: string, create: (log: Logger) => Service): Promise<number> {
  // On a large machine V8 lets the heap grow to four times what is live, which passes Drasi's 512 MiB with garbage.
  setFlagsFromString("--heap-growing-percent=50");
  let isStarting = true;
  const stopping = stopSignal();
  // Start-up may wait long for a sidecar, and has nothing in flight, so there the signal keeps its usual effect.
  void stopping.then((signal) => isStarting && process.kill(process.pid, signal));
  const { log, service } = await start(create).catch(async (error: unknown) => {
    // Kubernetes makes this file, and Drasi shows what it holds. Elsewhere it is missing, and is not created.
    await writeFile("/dev/termination-log", describeError(error), { flag: "r+" }).catch(() => {});
    throw error;
  });
  isStarting = false;
  log.info({ signal: await stopping }, "Finishing what is in flight.");
  await service.stop();
  log.info({}, `The ${name} has stopped.`);
  return 0;
}

async function start(create: (log: Logger) => Service): Promise<{ log: Logger; service: Service }> {
  const log = createLog(process.env.LOG_LEVEL?.toLowerCase() || "info");
  const service = create(log);
  await service.start().catch(async (error: unknown) => {
    // A start that fails at the port has already begun work in the background, which would keep the process alive.
    await service.stop();
    throw error;
  });
  return { log, service };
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
