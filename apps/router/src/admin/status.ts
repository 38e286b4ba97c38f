import type { Inbox, RouterApi, RouterQuery, RouterStatus } from "@drasi-agent-router/admin";
import { agentInboxTopic, type Subscriber } from "@drasi-agent-router/contracts";
import type { SqlSource } from "@drasi-agent-router/reaction";
import pLimit from "p-limit";
import { z } from "zod";
import type { CurrentRows } from "../rows/current-rows.ts";
import { subscriberKey } from "../rules/rule.ts";
import type { RouterParts } from "./router-parts.ts";

const readsInFlightMax = 16;
const queriesPerInboxMax = 20;
const firstItem = { itemsMax: 1, bytesMax: 1 };

/** Every agent that the router knows of. Those with an outbox come first, then those that have had a dead letter. */
export async function status(
  { agent, limit }: { agent?: Subscriber | undefined; limit: number },
  parts: RouterParts,
  sql: SqlSource,
): Promise<RouterStatus> {
  const { routerId, catalog, rules, deadLetters, decisions, replicas } = parts;
  const chosen = await knownAgents(parts, agent);
  return {
    router_id: routerId,
    now: parts.backend.clock.now(),
    is_replica: replicas,
    queries: catalog.size,
    failing_queries: [...catalog.keys()].flatMap((queryId) => {
      const error = sql.statusOf(queryId)?.error;
      return error ? [{ query_id: queryId, ...error }] : [];
    }),
    rules: rules.table.size,
    unknown_before: decisions.knownSince,
    packed_event_dead_letters: (await deadLetters.packedEvents.totals()).count,
    inbox_count: chosen.length,
    inboxes: await pLimit(readsInFlightMax).map(chosen.slice(0, limit), (each) => inboxOf(each, parts)),
  };
}

/** By name, so that a cursor keeps its place while agents come and go. */
export async function inboxPage(
  { agent, after = "", limit }: { agent?: Subscriber | undefined; after?: string | undefined; limit: number },
  parts: RouterParts,
): Promise<RouterApi["inboxes"]["answer"]> {
  const rest = (await knownAgents(parts, agent)).filter(({ key }) => key > after).sort(byKey);
  const inboxes = await pLimit(readsInFlightMax).map(rest.slice(0, limit), async (each) => {
    const rules = parts.rules.list({ subscriber: each.subscriber }).slice(0, queriesPerInboxMax);
    return { ...(await inboxOf(each, parts)), query_ids: rules.map(({ queryId }) => queryId) };
  });
  return { inboxes, next: rest.length > limit ? (inboxes.at(-1)?.agent ?? null) : null };
}

interface KnownAgent {
  readonly key: string;
  readonly subscriber: Subscriber;
  /** It has an outbox, or has had a dead letter. */
  readonly isTroubled: boolean;
}

const byKey = (a: KnownAgent, b: KnownAgent): number => (a.key < b.key ? -1 : 1);

async function knownAgents(
  { rules, outboxes, deadLetters }: RouterParts,
  only: Subscriber | undefined,
): Promise<KnownAgent[]> {
  const troubled = new Map(
    [...outboxes.all(), ...(await deadLetters.recipients())].map(({ subscriber }) => [
      subscriberKey(subscriber),
      subscriber,
    ]),
  );
  const others = rules.table.subscribers().filter(([key]) => !troubled.has(key));
  const known = [
    ...Array.from(troubled, ([key, subscriber]) => ({ key, subscriber, isTroubled: true })),
    ...others.map(([key, subscriber]) => ({ key, subscriber, isTroubled: false })).sort(byKey),
  ];
  const wanted = only && subscriberKey(only);
  return wanted === undefined ? known : known.filter(({ key }) => key === wanted);
}

async function inboxOf({ key, subscriber, isTroubled }: KnownAgent, parts: RouterParts): Promise<Inbox> {
  const { routerId, rules, outboxes, deadLetters } = parts;
  const inbox = agentInboxTopic(routerId, subscriber);
  const outbox = outboxes.find(inbox);
  const held = await outbox?.queue.refresh();
  const [oldest] = (await outbox?.queue.scan(-1, firstItem)) ?? [];
  const unread = await parts.backend.topics?.summarize(inbox);
  const times = [oldest?.at, sentAtOf(unread?.oldest)].filter((at) => at !== undefined);
  const letters = isTroubled ? await deadLetters.of(inbox).totals() : undefined;
  return {
    agent: key,
    topic_name: inbox,
    rules: rules.list({ subscriber }).length,
    is_retired: rules.table.isRetired(subscriber),
    backlog: (held?.items ?? 0) + (unread?.count ?? 0),
    backlog_bytes: (held?.bytes ?? 0) + (unread?.bytes ?? 0),
    unread: unread?.count ?? null,
    oldest_at: times.length > 0 ? Math.min(...times) : null,
    last_error: outbox?.lastError ?? null,
    dead_letters: letters?.count ?? 0,
    evicted_dead_letters: letters?.evicted ?? 0,
  };
}

const sentMessage = z.object({ data: z.object({ event: z.object({ ts_ms: z.number() }) }) });

/** When a message of an inbox was sent. Anything can be published to a topic, so it may not say. */
function sentAtOf(message: string | undefined): number | undefined {
  if (message === undefined) return undefined;
  try {
    return sentMessage.parse(JSON.parse(message)).data.event.ts_ms;
  } catch {
    return undefined;
  }
}

/** The catalog, and the queries that have left it but still have rules. */
export function queries(
  { catalog, rules, decisions, history }: RouterParts,
  { sql, rows }: { sql: SqlSource; rows: CurrentRows },
): RouterApi["queries"]["answer"] {
  const describe = (queryId: string): RouterQuery => {
    const config = catalog.get(queryId);
    const kept = history.histories.of(queryId)?.settings;
    return {
      query_id: queryId,
      in_catalog: config !== undefined,
      title: config?.title ?? null,
      key: config?.key ?? null,
      allow: config?.allow ?? null,
      rules: rules.table.countOf(queryId),
      last_event_at: decisions.lastEventAt(queryId) ?? null,
      sql: sql.statusOf(queryId) ?? null,
      has_rows: config !== undefined && rows.hasOrigin(queryId),
      history: kept ? { keep_ms: kept.keepMs, bytes_max: kept.bytesMax } : null,
    };
  };
  const ids = new Set([...catalog.keys(), ...rules.table.queryIds()]);
  return { queries: [...ids].sort().map(describe), unknown_before: decisions.knownSince };
}

/** The agents that a typed name could mean, among all that have rules, dead letters or a place in the decision record. */
export async function agentsNamed(name: string, parts: RouterParts): Promise<{ agents: string[] }> {
  const { rules, outboxes, deadLetters, decisions } = parts;
  const noted = decisions.all().flatMap(({ decision }) => ("rule" in decision ? [decision.rule] : []));
  const known = [
    ...rules.table.subscribers().map(([, subscriber]) => subscriber),
    ...[...outboxes.all(), ...(await deadLetters.recipients()), ...noted].map(({ subscriber }) => subscriber),
  ];
  const named = (fold: (text: string) => string): Subscriber[] =>
    known.filter(({ app_id, agent_name }) => [agent_name, `${app_id}/${agent_name}`].map(fold).includes(fold(name)));
  const exact = named((text) => text);
  const found = exact.length > 0 ? exact : named((text) => text.toLowerCase());
  return { agents: [...new Set(found.map(subscriberKey))].sort() };
}
