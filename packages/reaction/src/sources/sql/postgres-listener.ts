import { backoffMs, type Clock, type Logger, type Random, sleep } from "@drasi-agent-router/runtime";
import pg from "pg";
import { clientConfig } from "./postgres-connection.ts";

export const hintChannel = "drasi_agent_router";

export interface ListenerOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

const reconnectBackoff = { initialMs: 250, maxMs: 5_000 };
const refusedWaitMs = 60_000;

/** Keeps one connection listening until the signal aborts. Reads report a database that is down, so this does not. */
export async function listenForHints(
  url: string,
  { clock, random, log, onHint, signal }: ListenerOptions & { onHint: () => void; signal: AbortSignal },
): Promise<void> {
  let wasRefused = false;
  for (let failures = 1; !signal.aborted; failures++) {
    const client = new pg.Client(clientConfig(url));
    const ended = new Promise((resolve) => client.on("error", resolve).on("end", () => resolve(undefined)));
    const end = (): void => void client.end();
    let isRefused = false;
    signal.addEventListener("abort", end);
    try {
      await Promise.race([client.on("notification", onHint).connect(), ended]);
      await client.query(`LISTEN ${hintChannel}`);
      failures = 1;
      // For whatever was committed while nobody listened.
      onHint();
      await ended;
    } catch (error) {
      // A standby answers 25006.
      isRefused = error instanceof pg.DatabaseError && (error.code === "25006" || error.code === "0A000");
    }
    signal.removeEventListener("abort", end);
    end();
    if (isRefused && !wasRefused) log.info({}, "PostgreSQL refuses LISTEN, so each query is read only on its timer.");
    wasRefused = isRefused;
    await sleep(clock, isRefused ? refusedWaitMs : backoffMs(reconnectBackoff, failures, random), signal);
  }
}
