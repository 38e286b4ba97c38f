import {
  type AgentSettings,
  checkRequest,
  type Forecast,
  ForecastError,
  type PastEvent,
  runForecast,
} from "@drasi-agent-router/consumer/forecast";
import { ConfigError } from "@drasi-agent-router/runtime";
import { readExportedEvent } from "@drasi-agent-router/testing/exported-history";
import { eventsFromFile } from "../event-input.ts";
import { AdminClient } from "../operating/admin-client.ts";
import { exitCodes } from "../operating/exit-codes.ts";
import { readTime } from "../operating/times.ts";
import { printJson } from "../terminal.ts";
import { printForecast } from "./forecast-text.ts";
import { forecastFromRouter } from "./from-router.ts";

type Fields = Readonly<Record<string, unknown>>;

export interface ForecastFlags {
  readonly query?: string;
  readonly since?: string;
  readonly until?: string;
  readonly url: string;
  readonly file?: string;
  readonly agentUrl?: string;
  readonly present?: Fields;
  readonly wakeTime?: number;
  readonly wakeTokens?: number;
  readonly wakeCost?: number;
  readonly json?: boolean;
  readonly where?: string;
  readonly changed?: readonly string[];
  readonly operations?: readonly string[];
  readonly key?: readonly string[];
  readonly coalesce?: false | { readonly quietMs: number };
  readonly stale?: string;
  readonly batchSize?: number;
  readonly batchWait?: number;
  readonly concurrency?: number;
  readonly wakesMax?: number;
  readonly proposed?: Fields;
}

export async function forecast(flags: ForecastFlags): Promise<number> {
  const { query, file, agentUrl } = flags;
  if (query === undefined && (file === undefined || agentUrl !== undefined)) throw new ConfigError("Give --query.");
  const now = Date.now();
  const request = {
    queryId: query,
    since: readTime("--since", flags.since, now),
    until: readTime("--until", flags.until, now),
    agent: agentUrl === undefined ? undefined : await settingsOf(agentUrl, query as string),
    present: flags.present,
    proposed: proposedBy(flags),
    perWake: { durationMs: flags.wakeTime, tokens: flags.wakeTokens, cost: flags.wakeCost },
  };
  try {
    const result = await (file === undefined ? fromRouter(request, flags.url) : fromFile(request, file));
    if (flags.json) printJson(result);
    else printForecast(result);
    return exitCodes.ok;
  } catch (error) {
    throw error instanceof ForecastError && error.code !== "failed" ? new ConfigError(error.message) : error;
  }
}

function settingsOf(agentUrl: string, queryId: string): Promise<AgentSettings> {
  return new AdminClient("agent", agentUrl).api.settings({ query_id: queryId });
}

function fromRouter(request: unknown, url: string): Promise<Forecast> {
  return forecastFromRouter(request, { readHistory: new AdminClient("router", url).api.history });
}

async function fromFile(request: unknown, path: string): Promise<Forecast> {
  async function* events(): AsyncGenerator<PastEvent> {
    for await (const line of eventsFromFile(path)) {
      if ("fault" in line) throw new ConfigError(`The history cannot be read at ${line.place}: ${line.fault}`);
      const event = readExportedEvent(line.json, line.place);
      if (event) yield event;
    }
  }
  return runForecast(await checkRequest(request), events());
}

/** A flag comes before the same option in `--proposed`, and an empty one removes it. */
function proposedBy(flags: ForecastFlags): Fields | undefined {
  const { where, changed, operations, key, coalesce, stale, batchSize, batchWait, concurrency, wakesMax } = flags;
  const parts = {
    subscription: { where, changed, operations, key, coalesce, stale },
    pacing: { batchSize, batchWaitMs: batchWait, concurrency, wakesMax },
  };
  let { proposed } = flags;
  for (const [part, options] of Object.entries(parts)) {
    for (const [name, value] of Object.entries(options)) {
      if (value === undefined) continue;
      const isEmpty = value === "" || (Array.isArray(value) && value.length === 0);
      proposed = { ...proposed, [part]: { ...(proposed?.[part] as Fields), [name]: isEmpty ? null : value } };
    }
  }
  return proposed;
}
