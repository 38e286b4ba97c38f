import type { SqlError, SqlStatus } from "@drasi-agent-router/admin";
import { print, printJson, printNote } from "../terminal.ts";
import {
  AdminClient,
  type AgentClient,
  type AgentFlags,
  type RouterClient,
  type Target,
  type TargetFlags,
  targetOf,
} from "./admin-client.ts";
import { fullNameIfGiven, requireSameAgent } from "./agent-names.ts";
import { showAgent } from "./agent-status.ts";
import { exitCodes } from "./exit-codes.ts";
import { printTable } from "./table.ts";
import { ageText, timeText } from "./times.ts";

export interface StatusFlags extends TargetFlags {
  readonly agent?: string;
  readonly limit: number;
}

/** An agent that runs reads a delivery sooner than this, so a younger one is no sign of trouble. */
const unreadMsMax = 5_000;

/** Routers and agents share some routes, so this first proves which one answers. It also gives that side's time. */
export async function identify(
  target: Target,
  typed: string | undefined,
): Promise<{ now: number; agent: string | undefined }> {
  if (target.side === "router") {
    const { now } = await target.api.status({ limit: 1 });
    return { now, agent: await fullNameIfGiven(target, typed) };
  }
  const { now, agent } = await target.api.status();
  requireSameAgent(agent, typed);
  return { now, agent };
}

export async function identifiedAgent({
  agentUrl,
}: AgentFlags): Promise<{ target: AgentClient; agent: string; now: number }> {
  const target = new AdminClient("agent", agentUrl);
  const { agent, now } = await target.api.status();
  return { target, agent, now };
}

export async function status(flags: StatusFlags): Promise<number> {
  const target = targetOf(flags);
  const isTroubled = await (target.side === "router" ? showRouter(target, flags) : showAgent(target, flags));
  return isTroubled ? exitCodes.trouble : exitCodes.ok;
}

async function showRouter(router: RouterClient, { agent, limit, json }: StatusFlags): Promise<boolean> {
  const answer = await router.api.status({
    agent: await fullNameIfGiven(router, agent),
    limit,
  });
  const { inboxes, inbox_count: count, packed_event_dead_letters: refused, failing_queries: failing, now } = answer;
  if (json) printJson(answer);
  else {
    print(`Router ${answer.router_id}${answer.is_replica ? " (one replica)" : ""}`);
    print(`Queries: ${answer.queries}. Rules: ${answer.rules}. Dead letters of packed events: ${refused}.`);
    for (const { query_id, ...error } of failing) printFailure(query_id, error);
    print("");
    printTable(
      inboxes,
      {
        AGENT: (inbox) => inbox.agent,
        RULES: (inbox) => (inbox.is_retired ? "retired" : inbox.rules),
        BACKLOG: (inbox) => inbox.backlog,
        AGE: (inbox) => ageText(inbox.oldest_at, now),
        DEAD: (inbox) => inbox.dead_letters,
        INBOX: (inbox) => inbox.topic_name,
        "LAST ERROR": (inbox) => inbox.last_error,
      },
      agent === undefined ? "No agent has subscribed." : "The router holds nothing for that agent.",
    );
  }
  if (count > inboxes.length)
    printNote(`These are ${inboxes.length} of ${count} agents. Raise --limit, or give --agent.`);
  printNote(
    "DEAD counts only the router's dead letters, and an agent with no rule may be left out. " +
      'Each agent keeps its own: see "status --agent-url URL".',
  );
  const isRouterTroubled = agent === undefined && refused + failing.length > 0;
  const isBehind = ({ backlog, unread, oldest_at }: (typeof inboxes)[number]): boolean =>
    backlog > (unread ?? 0) || now - (oldest_at ?? now) > unreadMsMax;
  return isRouterTroubled || inboxes.some((inbox) => isBehind(inbox) || inbox.dead_letters > 0);
}

export async function queries({ url, json }: TargetFlags): Promise<number> {
  const answer = await new AdminClient("router", url).api.queries();
  if (json) printJson(answer);
  else {
    printTable(
      answer.queries,
      {
        QUERY: (query) => query.query_id,
        RULES: (query) => query.rules,
        KEY: (query) => query.key?.join(","),
        "ALLOWED APPS": ({ allow }) => (allow ? allow.join(",") || "none" : "all"),
        "LAST EVENT": ({ last_event_at: at }) => (at === null ? undefined : timeText(at)),
        ...(answer.queries.some(({ sql }) => sql) && { SQL: ({ sql }) => sql && sqlText(sql) }),
        TITLE: (query) => (query.in_catalog ? query.title : "(its file is gone, and its rules stay)"),
      },
      "The router has no queries.",
    );
    for (const { query_id, sql } of answer.queries) if (sql?.error) printFailure(query_id, sql.error);
    print(`Events are unknown before ${timeText(answer.unknown_before)}.`);
  }
  return exitCodes.ok;
}

function sqlText({ state, rows, read_ms }: SqlStatus): string {
  return state === "ok" ? `ok, ${rows} ${rows === 1 ? "row" : "rows"} in ${read_ms} ms` : state;
}

function printFailure(queryId: string, { since, message }: SqlError): void {
  print(`The query ${queryId} has been failing since ${timeText(since)}. ${message}`);
}
