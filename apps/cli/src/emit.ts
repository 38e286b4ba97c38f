import { randomUUID } from "node:crypto";
import { eventRoute, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { CodedError, ConfigError } from "@drasi-agent-router/runtime";
import { type EventText, eventFromFlags, eventsFromFile, type RowFlags } from "./event-input.ts";
import { baseUrl } from "./operating/base-url.ts";
import { print, printError } from "./terminal.ts";

export interface EmitFlags extends RowFlags {
  readonly url: string;
  readonly file?: string;
}

const answerTimeoutMs = 60_000;

/** Goes on past an event that can never be accepted, and stops at one that could be, so that order is kept. */
export async function emit(flags: EmitFlags): Promise<number> {
  const url = baseUrl(flags.url, "--url");
  const events = flags.file === undefined ? [eventFromFlags(flags, Date.now())] : eventsFromFile(flags.file);
  let [total, accepted] = [0, 0];
  for await (const event of events) {
    total++;
    const fault = "fault" in event ? `not sent: ${event.fault}` : await send(url, event);
    if (fault) {
      printError(`${event.place}: ${fault}`);
    } else if ("queryId" in event) {
      accepted++;
      print(`${event.place}: accepted for ${event.queryId}`);
    }
  }
  if (total === 0) throw new ConfigError(`The file ${JSON.stringify(flags.file)} holds no packed events.`);
  if (flags.file !== undefined) print(`${accepted} of ${total} accepted.`);
  return accepted === total ? 0 : 1;
}

/** Resolves with why the event was dropped, if it was. */
async function send(url: string, { place, queryId, json }: EventText): Promise<string | undefined> {
  const stop = (cause: string): CodedError => new CodedError("not_accepted", `${place}: ${cause} Stopped here.`);
  const body = wrapPackedEvent({ id: randomUUID(), queryId, json });
  const token = process.env.APP_API_TOKEN;
  const response = await fetch(url + eventRoute(queryId), {
    method: "POST",
    headers: { "content-type": "application/cloudevents+json", ...(token ? { "dapr-api-token": token } : {}) },
    body,
    redirect: "manual",
    signal: AbortSignal.timeout(answerTimeoutMs),
  }).catch(() => {
    throw stop(`no answer from ${url}. Start a router with "drasi-agent-router serve", or give its --url.`);
  });
  const answer = (await response.json().catch(() => null)) as { status?: unknown } | null;
  if (response.status === 401) throw stop("the router wants a token. Set APP_API_TOKEN as it is set there.");
  if (answer?.status === "SUCCESS") return undefined;
  if (answer?.status === "RETRY")
    throw stop("the router could not hand the deliveries on. See its log, then try again.");
  if (answer?.status !== "DROP") throw stop(`${url} answered HTTP ${response.status}, not as a router does.`);
  // The answer carries no reason, so the router's own checks are run again here.
  const event = readPackedEvent(Buffer.from(body), queryId);
  return event.kind === "refused"
    ? `dropped (${event.reason}): ${event.detail}`
    : `dropped: the router has no query ${JSON.stringify(queryId)}, or its log gives another reason. ` +
        "An MCP reaction also drops any event for a query that has sql: change the row in the database. " +
        "And it drops a --before that is not the whole of one of its rows.";
}
