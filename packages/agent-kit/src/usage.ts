import { z } from "zod";

/** What a million tokens cost, in the currency of `costMax`. */
export interface Prices {
  readonly inputPerMillion: number;
  /** Reasoning counts as output. */
  readonly outputPerMillion: number;
  /** For input that was read from the provider's cache. The default is `inputPerMillion`. */
  readonly cachedInputPerMillion?: number | undefined;
  /** For input that was written to the provider's cache. The default is `inputPerMillion`. */
  readonly cacheWritePerMillion?: number | undefined;
}

/** For `wake.report`. What is not known is left out, so that it does not read as free. */
export interface Usage {
  readonly tokens?: number;
  readonly cost?: number;
}

/** One call of a model, as its framework counted it. `input` includes what was read from and written to a cache. */
export interface TokenCounts {
  readonly input?: number | undefined;
  readonly output?: number | undefined;
  readonly total?: number | undefined;
  readonly cacheRead?: number | undefined;
  readonly cacheWrite?: number | undefined;
}

type PricedTokens = Record<keyof Prices, number>;

const price = z.number().min(0).max(1e9);
const pricesSchema = z.strictObject({
  inputPerMillion: price,
  outputPerMillion: price,
  cachedInputPerMillion: price.optional(),
  cacheWritePerMillion: price.optional(),
});
const priceNames = pricesSchema.keyof().options;
const million = 1_000_000n;

/** If any call has no counts, the whole is unknown: a sum of the rest would make that call free. */
export function sumUsage(calls: readonly TokenCounts[], prices: Prices | undefined): Usage {
  if (prices !== undefined) checkPrices(prices);
  const known = calls.flatMap((call) => splitByPrice(call) ?? []);
  if (known.length === 0 || known.length < calls.length) return {};
  let tokens = 0;
  let billionthsByMillion = 0n;
  for (const call of known) {
    for (const name of priceNames) {
      tokens += call[name];
      if (prices) billionthsByMillion += BigInt(call[name]) * billionthsOf(prices[name] ?? prices.inputPerMillion);
    }
  }
  // Rounded once, and up, so that many small calls cannot pass a cap unseen.
  return prices ? { tokens, cost: Number((billionthsByMillion + million - 1n) / million) / 1e9 } : { tokens };
}

function checkPrices(prices: Prices): void {
  const issue = pricesSchema.safeParse(prices).error?.issues[0];
  if (issue) throw new TypeError(`usageOf: ${["prices", ...issue.path].join(".")}: ${issue.message}.`);
}

function splitByPrice({ input, output, total, cacheRead, cacheWrite }: TokenCounts): PricedTokens | undefined {
  // Some frameworks write zeros where the provider gave nothing, and no real call takes no tokens.
  if (!isCount(input) || !isCount(output) || input + output === 0) return undefined;
  const [read, written] = [countOf(cacheRead), countOf(cacheWrite)];
  // A provider whose cached tokens outnumber its input has left them out of the input count.
  const uncached = read + written > input ? input : input - read - written;
  return {
    inputPerMillion: uncached,
    cachedInputPerMillion: read,
    cacheWritePerMillion: written,
    // Some count reasoning in the total alone.
    outputPerMillion: Math.max(output, countOf(total) - uncached - read - written),
  };
}

const isCount = (value: number | undefined): value is number => Number.isSafeInteger(value) && Number(value) >= 0;
const countOf = (value: number | undefined): number => (isCount(value) ? value : 0);
const billionthsOf = (amount: number): bigint => BigInt(amount.toFixed(9).replace(".", ""));
