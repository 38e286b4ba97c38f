import { z } from "zod";
import { limits } from "../limits.ts";
import { SubscriptionError } from "../subscription-error.ts";
import type { Usage } from "../wake.ts";

/** Caps on what handlers report, in any `periodMs`. A subscription's own period and reserve come before the agent's. */
export interface SpendOptions {
  readonly tokensMax?: number | undefined;
  readonly costMax?: number | undefined;
  /** The default is a day. */
  readonly periodMs?: number | undefined;
  /** Set aside before each call, for each unit that has a cap. A call that reports nothing is charged this. */
  readonly reserve?: Usage | undefined;
}

/** Caps on each group. `wakesMax` has the period of `pacing`, and the other two that of `spend`. */
export interface PerGroup extends Pick<SpendOptions, "tokensMax" | "costMax"> {
  readonly concurrency?: number | undefined;
  readonly wakesMax?: number | undefined;
}

/** Whole numbers, so that sums are exact. `nanos` are billionths of the unit of money. */
export interface Amount {
  readonly tokens: number;
  readonly nanos: number;
}

/** One subscription's terms. A missing cap is infinite. */
export interface SpendPolicy {
  readonly reserve: Amount;
  readonly periodMs: number;
  readonly caps: Readonly<Record<"agent" | "lane" | "group", Amount>>;
}

export const nothing: Amount = { tokens: 0, nanos: 0 };
const nanosPerUnit = 1e9;
const dayMs = 86_400_000;

const [tokens, cost] = [z.int().min(0).optional(), z.number().min(0).max(limits.costMax).optional()];
const positive = z.int().min(1).optional();

export const usageSchema: z.ZodType<Usage> = z.strictObject({ tokens, cost });
export const spendSchema: z.ZodType<SpendOptions> = z.strictObject({
  tokensMax: tokens,
  costMax: cost,
  periodMs: positive,
  reserve: usageSchema.optional(),
});
export const perGroupSchema: z.ZodType<PerGroup> = z.strictObject({
  concurrency: positive,
  wakesMax: positive,
  tokensMax: tokens,
  costMax: cost,
});

export const nanosOf = (amount: number): number => Math.round(amount * nanosPerUnit);
export const periodOf = (spend: SpendOptions | undefined): number => spend?.periodMs ?? dayMs;

export function capsOf({ tokensMax = Infinity, costMax = Infinity }: SpendOptions | PerGroup = {}): Amount {
  return { tokens: tokensMax, nanos: nanosOf(costMax) };
}

export function isCapped({ tokens, nanos }: Amount): boolean {
  return Number.isFinite(tokens) || Number.isFinite(nanos);
}

/** Leaves out a unit that is infinite. */
export function usageOf({ tokens, nanos }: Amount): Usage {
  return { ...(Number.isFinite(tokens) && { tokens }), ...(Number.isFinite(nanos) && { cost: nanos / nanosPerUnit }) };
}

/** Throws a `SubscriptionError` unless each cap has a reserve that fits it. */
export function spendPolicyOf(
  agent: SpendOptions | undefined,
  { spend, perGroup }: { spend?: SpendOptions | undefined; perGroup?: PerGroup | undefined },
): SpendPolicy {
  const reserve = {
    tokens: spend?.reserve?.tokens ?? agent?.reserve?.tokens ?? 0,
    nanos: nanosOf(spend?.reserve?.cost ?? agent?.reserve?.cost ?? 0),
  };
  const caps = { agent: capsOf(agent), lane: capsOf(spend), group: capsOf(perGroup) };
  const owners = { agent: "the agent's spend", lane: "the subscription's spend", group: "perGroup" };
  for (const owner of ["agent", "lane", "group"] as const) {
    for (const [unit, name] of [
      ["tokens", "tokens"],
      ["nanos", "cost"],
    ] as const) {
      const [cap, capName] = [caps[owner][unit], `${name}Max of ${owners[owner]}`];
      if (Number.isFinite(cap) && reserve[unit] === 0) {
        throw new SubscriptionError(
          "invalid_arguments",
          `${capName} needs spend.reserve.${name} above 0: the most that one call should take.`,
        );
      }
      if (reserve[unit] > cap) {
        throw new SubscriptionError(
          "invalid_arguments",
          `spend.reserve.${name} is over ${capName}, so nothing could run.`,
        );
      }
    }
  }
  return { reserve, periodMs: spend?.periodMs ?? periodOf(agent), caps };
}
