import type { Lane, SpendStatus } from "@drasi-agent-router/admin";
import { timeText } from "./times.ts";

/** Loading rows ends by itself, and a group at its cap holds back no other. */
export function isStuck({ state, cause, capped_keys }: Lane): boolean {
  return state === "outage" || (state === "suspended" && cause !== "loading_rows") || capped_keys > 0;
}

export function spendText({ used, left }: SpendStatus): string {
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

export function linesOfLane(lane: Lane): string[] {
  const { spend, capped_keys: keys, capped_groups: groups = 0 } = lane;
  return [
    stateText(lane),
    spend && spendText(spend),
    keys > 0 && `Keys whose changes wait for keyCap: ${keys}.`,
    groups > 0 && `Groups that have reached a cap of perGroup: ${groups}.`,
  ].filter((line) => typeof line === "string");
}

function stateText({ state, cause, since = 0, until, limit, loaded_rows: rows = 0 }: Lane): string | undefined {
  const end = until === undefined ? "a running call ends" : timeText(until);
  if (state === "outage") return `OUTAGE since ${timeText(since)}. The handler keeps failing. Next try: ${end}.`;
  if (cause === "loading_rows") return `Loading current rows: ${rows} so far. Its changes run after that.`;
  if (state === "suspended") return `SUSPENDED (${cause}). Its changes are kept.`;
  if (state !== "over_budget") return undefined;
  return limit ? `Short of ${limit} (spend.${limit}Max) until ${end}.` : `Over its budget until ${end}.`;
}
