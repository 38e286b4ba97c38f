import { z } from "zod";
import { timeText } from "./times.ts";

interface Usage {
  readonly tokens?: number | undefined;
  readonly cost?: number | undefined;
}

export interface SpendAnswer {
  readonly used: Usage;
  readonly left: Usage;
}

/** One subscription's share of an agent, as its admin routes give it. */
export interface LaneAnswer {
  readonly query_id: string;
  readonly state: string;
  readonly cause?: string | undefined;
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  readonly limit?: string | undefined;
  readonly spend?: SpendAnswer | undefined;
  readonly capped_keys: number;
  readonly capped_groups?: number | undefined;
  readonly loaded_rows?: number | undefined;
}

const usage = z.object({ tokens: z.number().optional(), cost: z.number().optional() });

export const spendSchema: z.ZodType<SpendAnswer> = z.object({ used: usage, left: usage });

export const laneSchema: z.ZodType<LaneAnswer> = z.object({
  query_id: z.string(),
  state: z.string(),
  cause: z.string().optional(),
  since: z.number().optional(),
  until: z.number().optional(),
  limit: z.string().optional(),
  spend: spendSchema.optional(),
  capped_keys: z.number(),
  capped_groups: z.number().optional(),
  loaded_rows: z.number().optional(),
});

/** Loading rows ends by itself, and a group at its cap holds back no other. */
export function isStuck({ state, cause, capped_keys }: LaneAnswer): boolean {
  return state === "outage" || (state === "suspended" && cause !== "loading_rows") || capped_keys > 0;
}

export function spendText({ used, left }: SpendAnswer): string {
  const units = (["tokens", "cost"] as const).map((unit) => {
    const rest = left[unit] === undefined ? "no cap of its own" : `${amountText(left[unit])} left`;
    return `${unit} ${amountText(used[unit] ?? 0)} (${rest})`;
  });
  return `Spent or reserved in the period: ${units.join(", ")}.`;
}

/** Money is counted in billionths, and a small amount must not turn into an exponent. */
function amountText(amount: number): string {
  return amount.toLocaleString("en", { maximumFractionDigits: 9 });
}

export function linesOfLane(lane: LaneAnswer): string[] {
  const { spend, capped_keys: keys, capped_groups: groups = 0 } = lane;
  return [
    stateText(lane),
    spend && spendText(spend),
    keys > 0 && `Keys whose changes wait for keyCap: ${keys}.`,
    groups > 0 && `Groups that have reached a cap of perGroup: ${groups}.`,
  ].filter((line) => typeof line === "string");
}

function stateText({ state, cause, since = 0, until, limit, loaded_rows: rows = 0 }: LaneAnswer): string | undefined {
  const end = until === undefined ? "a running call ends" : timeText(until);
  if (state === "outage") return `OUTAGE since ${timeText(since)}. The handler keeps failing. Next try: ${end}.`;
  if (cause === "loading_rows") return `Loading current rows: ${rows} so far. Its changes run after that.`;
  if (state === "suspended") return `SUSPENDED (${cause}). Its changes are kept.`;
  if (state !== "over_budget") return undefined;
  return limit ? `Short of ${limit} (spend.${limit}Max) until ${end}.` : `Over its budget until ${end}.`;
}
