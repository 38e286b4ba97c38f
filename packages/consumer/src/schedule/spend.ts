import type { Charges } from "../journal/state.ts";
import { type Amount, isCapped } from "../subscriptions/spend-options.ts";
import { slicesPerPeriod } from "./budget.ts";

/** A call counts from its start, as what it holds, until a period after its end. */
export function addCharge(charges: Charges, { tokens, nanos }: Amount, now: number, periodMs: number): Charges {
  const counted = stillCharged(charges, now);
  if (tokens === 0 && nanos === 0) return counted;
  const until = now + periodMs;
  const sliceOf = (at: number): number => Math.floor((at * slicesPerPeriod) / periodMs);
  const same = counted.find(([each]) => sliceOf(each) === sliceOf(until));
  const [earlier = 0, tokensBefore = 0, nanosBefore = 0] = same ?? [];
  return [
    ...counted.filter((each) => each !== same),
    [Math.max(earlier, until), tokensBefore + tokens, nanosBefore + nanos],
  ];
}

export function stillCharged(charges: Charges, now: number): Charges {
  return charges.filter(([until]) => until >= now);
}

/** What counts against one cap: an agent's, a subscription's or a group's. */
export interface Account {
  readonly cap: Amount;
  readonly charges: Charges;
  /** By each call that is running, or about to. */
  readonly held: readonly Amount[];
}

export function usedOf({ charges, held }: Omit<Account, "cap">, now: number): Amount {
  const amounts = [...held, ...stillCharged(charges, now).map(([, tokens, nanos]) => ({ tokens, nanos }))];
  return amounts.reduce((sum, each) => ({ tokens: sum.tokens + each.tokens, nanos: sum.nanos + each.nanos }), {
    tokens: 0,
    nanos: 0,
  });
}

/** The least that any of the caps has left, which may be below zero. */
export function leftOf(accounts: readonly Account[], now: number): Amount {
  let [tokens, nanos] = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  for (const account of accounts.filter(({ cap }) => isCapped(cap))) {
    const used = usedOf(account, now);
    tokens = Math.min(tokens, account.cap.tokens - used.tokens);
    nanos = Math.min(nanos, account.cap.nanos - used.nanos);
  }
  return { tokens, nanos };
}

export interface Shortfall {
  readonly limit: "tokens" | "cost";
  /** When more will be left. It is infinite if only the end of a call can bring that. */
  readonly until: number;
}

/** Gives nothing if the reserve fits every cap. */
export function shortfallOf(accounts: readonly Account[], reserve: Amount, now: number): Shortfall | undefined {
  for (const account of accounts) {
    const left = leftOf([account], now);
    if (reserve.tokens <= left.tokens && reserve.nanos <= left.nanos) continue;
    const until = Math.min(...stillCharged(account.charges, now).map(([each]) => each + 1));
    return { limit: reserve.tokens > left.tokens ? "tokens" : "cost", until };
  }
  return undefined;
}
