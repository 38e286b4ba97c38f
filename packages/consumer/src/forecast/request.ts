import { CodedError, describeIssue } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentSettings, agentSettingsSchema } from "../admin/agent-settings.ts";
import type { Pacing } from "../schedule/options.ts";
import { pacingSchema } from "../settings.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { limits } from "../limits.ts";
import { checkSubscription } from "../subscriptions/policy.ts";
import { type SpendOptions, spendSchema } from "../subscriptions/spend-options.ts";
import {
  type CheckedSubscribeOptions,
  type SubscribeOptions,
  subscribeOptionsSchema,
} from "../subscriptions/subscription-options.ts";
import type { PerWake } from "./result.ts";

/** Its message is for the user, and holds no row. */
export class ForecastError extends CodedError<
  "invalid_arguments" | "too_large" | "busy" | "timeout" | "cancelled" | "failed"
> {}

/** Each option that is given takes the place of the one before it, and `null` removes that. */
type Overrides<Options> = { readonly [Name in keyof Options]?: Options[Name] | null | undefined };

export interface ForecastSettings {
  /** Its `onWake` is never called, so it may be any function. */
  readonly subscription?:
    | Overrides<Omit<SubscribeOptions, "onWake"> & { readonly onWake?: (wake: never) => unknown }>
    | undefined;
  readonly pacing?: Overrides<Pacing> | undefined;
  /** The agent's. */
  readonly spend?: Overrides<SpendOptions> | null | undefined;
}

export interface ForecastRequest {
  /** Needed if the history has several queries. */
  readonly queryId?: string | undefined;
  /** Only the changes that came from this time until that one, in milliseconds since the Unix epoch. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  /** What a running agent says of itself. */
  readonly agent?: AgentSettings | undefined;
  /** What is left out has its default. */
  readonly present?: ForecastSettings | undefined;
  /** Only what differs from `present`. */
  readonly proposed?: ForecastSettings | undefined;
  /** What one wake takes. By default a second, and no count of tokens or cost. */
  readonly perWake?: Overrides<PerWake> | undefined;
}

export interface Scenario {
  readonly name: "present" | "proposed";
  readonly subscription: CheckedSubscribeOptions;
  readonly pacing: Pacing;
  readonly spend?: SpendOptions | undefined;
  /** The filter that a model added. */
  readonly modelWhere: string | undefined;
}

export interface CheckedRequest extends Pick<ForecastRequest, "queryId" | "since" | "until" | "agent"> {
  /** The present one, then any that is proposed. */
  readonly scenarios: readonly Scenario[];
  readonly perWake: PerWake;
  readonly isDurationAssumed: boolean;
}

const durationMsDefault = 1_000;
export const durationMsMax = 86_400_000;

type Fields = Readonly<Record<string, unknown>>;
type Layer = { readonly [Part in keyof ForecastSettings]?: Fields | null | undefined };

const fields = z.record(z.string(), z.unknown(), "must be an object of options");
const layerSchema = z.strictObject({
  subscription: fields.optional(),
  pacing: fields.optional(),
  spend: fields.nullish(),
});
const requestSchema = z.strictObject({
  queryId: z.string().min(1).optional(),
  since: z.number().optional(),
  until: z.number().optional(),
  agent: agentSettingsSchema.optional(),
  present: layerSchema.optional(),
  proposed: layerSchema.optional(),
  perWake: z
    .strictObject({
      durationMs: z.number().min(0).max(durationMsMax).nullish(),
      tokens: z.number().min(0).max(1e12).nullish(),
      cost: z.number().min(0).max(limits.costMax).nullish(),
    })
    .optional(),
});
const scenarioSchema = z.object({
  subscription: subscribeOptionsSchema,
  pacing: pacingSchema,
  spend: spendSchema.optional(),
});

/** Rejects with a `ForecastError` whatever an agent would refuse. */
export async function checkRequest(given: unknown): Promise<CheckedRequest> {
  const { data, error } = requestSchema.safeParse(given);
  if (error) throw new ForecastError("invalid_arguments", describeIssue(error));
  const { agent, present = {}, proposed, perWake = {}, since, until } = data;
  if ((since ?? -Infinity) > (until ?? Infinity))
    throw new ForecastError("invalid_arguments", "since: is after until.");
  const queryId = data.queryId ?? agent?.query_id;
  if (agent && agent.query_id !== queryId) {
    throw new ForecastError("invalid_arguments", "agent: has the settings of another query.");
  }
  const modelWhere = agent?.model_where ?? undefined;
  const scenarios = [await scenarioOf("present", [agent ?? {}, present], modelWhere)];
  if (proposed) scenarios.push(await scenarioOf("proposed", [agent ?? {}, present, proposed], modelWhere));
  const durationMs = perWake.durationMs ?? agent?.recent.duration_ms ?? null;
  return {
    queryId,
    since,
    until,
    agent,
    scenarios,
    isDurationAssumed: durationMs === null,
    perWake: {
      durationMs: Math.round(Math.min(durationMsMax, durationMs ?? durationMsDefault)),
      tokens: perWake.tokens ?? agent?.recent.tokens ?? null,
      cost: perWake.cost ?? agent?.recent.cost ?? null,
    },
  };
}

async function scenarioOf(
  name: Scenario["name"],
  layers: readonly Layer[],
  modelWhere: string | undefined,
): Promise<Scenario> {
  const joined = (part: keyof Layer): Fields =>
    layers.reduce((base: Fields, layer) => overridden(base, layer[part]), {});
  const spend = joined("spend");
  const { data, error } = scenarioSchema.safeParse({
    subscription: overridden(joined("subscription"), { onWake: null }),
    pacing: joined("pacing"),
    ...(Object.keys(spend).length > 0 && { spend }),
  });
  if (error) throw new ForecastError("invalid_arguments", `${name}.${describeIssue(error)}`);
  await checkSubscription(data.subscription, { spend: data.spend, modelWhere }).catch((refusal: unknown) => {
    if (!(refusal instanceof SubscriptionError)) throw refusal;
    throw new ForecastError("invalid_arguments", `${name}.subscription: ${refusal.message}`);
  });
  return { name, ...data, modelWhere };
}

function overridden(base: Fields, overrides: Fields | null | undefined): Fields {
  if (overrides === null) return {};
  const given = Object.entries(overrides ?? {}).filter(([, value]) => value !== undefined);
  const all = Object.entries({ ...base, ...Object.fromEntries(given) });
  return Object.fromEntries(all.filter(([, value]) => value !== null));
}
