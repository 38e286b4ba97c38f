import { type AdminRoute, type AgentApi, agentRoute, argumentsOf } from "@drasi-agent-router/admin";
import { AdminError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { Audit, AuditRecord } from "../run/audit.ts";
import type { Pacing } from "../schedule/options.ts";
import { wasLeaving } from "../subscriptions/intent.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import type { Declared, Policies } from "../subscriptions/policy.ts";
import { defined } from "../subscriptions/subscription-options.ts";

type Options = Readonly<Record<string, unknown>>;

/** All that decides one subscription's wakes. Options have the names that they have in code. */
export interface AgentSettings {
  readonly query_id: string;
  readonly subscription: Options;
  readonly pacing: Options;
  readonly spend: Options | null;
  readonly model_where: string | null;
  /** The options that are left out because they are functions, other than the handler. */
  readonly functions: readonly string[];
  readonly other_subscriptions: number;
  /** The mean of the latest wakes that finished: this subscription's or, if it has none, the agent's. */
  readonly recent: {
    readonly wakes: number;
    readonly duration_ms: number | null;
    readonly tokens: number | null;
    readonly cost: number | null;
  };
}

const options = z.record(z.string(), z.unknown());
const mean = z.number().min(0).nullable();

export const agentSettingsSchema: z.ZodType<AgentSettings> = z.object({
  query_id: z.string(),
  subscription: options,
  pacing: options,
  spend: options.nullable(),
  model_where: z.string().nullable(),
  functions: z.array(z.string()),
  other_subscriptions: z.int().min(0),
  recent: z.object({ wakes: z.int().min(0), duration_ms: mean, tokens: mean, cost: mean }),
});

export interface SettingsSources {
  readonly settings: Declared & { readonly pacing: Pacing };
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly audit: Audit;
}

const recentRecordsMax = 200;
const asking = z.strictObject({ query_id: z.string().min(1) });

/** It needs the token, since a `where` may quote a row's values. */
export function settingsRoute(sources: SettingsSources): AdminRoute {
  return agentRoute("settings", (request) => settingsOf(argumentsOf(request, asking).query_id, sources));
}

/** A query that the agent does not subscribe to has the options that a new subscription would get. */
async function settingsOf(queryId: string, sources: SettingsSources): Promise<AgentApi["settings"]["answer"]> {
  const { settings, policies, audit } = sources;
  const intents = await sources.intents.fresh();
  const subscribed = [...intents.values()].filter((each) => !wasLeaving(each));
  const intent = subscribed.find((each) => each.queryId === queryId);
  if (!intent && !settings.queries.has(queryId)) {
    const known = JSON.stringify(subscribed.map((each) => each.queryId));
    throw new AdminError("not_found", `The agent has no options for that query. It subscribes to ${known}.`);
  }
  const { schema, onWake: _onWake, ...defaults } = settings.queries.get(queryId) ?? {};
  const policy = (await policies.of(intents)).get(queryId);
  // A process that lacks the agent's code knows only where a schema could be.
  const mayHaveSchema = settings.isDetached
    ? intent?.hasCode || settings.queries.has(queryId)
    : !policy && intent?.hasCode;
  return {
    query_id: queryId,
    subscription: defined({ operations: intent?.operations, ...defaults, ...intent?.handling }),
    pacing: { ...settings.pacing },
    spend: settings.spend ? { ...settings.spend } : null,
    model_where: intent?.narrowing?.where ?? null,
    functions: (policy?.schema ?? schema) ? ["schema"] : mayHaveSchema ? ["any schema"] : [],
    other_subscriptions: subscribed.filter((each) => each !== intent).length,
    recent: meansOf(await audit.latest(recentRecordsMax), queryId),
  };
}

function meansOf(records: readonly AuditRecord[], queryId: string): AgentSettings["recent"] {
  const finished = records.filter(({ result, request }) => result === "finished" && !request);
  const own = finished.filter((record) => record.queryId === queryId);
  const wakes = own.length > 0 ? own : finished;
  const meanOf = (values: readonly number[]): number | null =>
    values.length === 0 ? null : values.reduce((sum, value) => sum + value, 0) / values.length;
  // A wake that was charged nothing has no `spend`. A unit that no wake was charged is not known to be free.
  const spent = (unit: "tokens" | "cost"): number | null =>
    meanOf(wakes.map(({ spend }) => spend?.[unit] ?? 0)) || null;
  return {
    wakes: wakes.length,
    duration_ms: meanOf(wakes.flatMap(({ durationMs }) => durationMs ?? [])),
    tokens: spent("tokens"),
    cost: spent("cost"),
  };
}
