import fc from "fast-check";
import { expect, test } from "vitest";
import { sumUsage } from "./usage.ts";

const prices = { inputPerMillion: 3, outputPerMillion: 15 };

test("a cost is the exact billionth, rounded up once", () => {
  const tokens = fc.integer({ min: 1, max: 10_000_000 });
  const billionths = fc.bigInt({ min: 0n, max: 10n ** 13n });
  const calls = fc.array(fc.record({ input: tokens, output: tokens }), { minLength: 1 });
  const property = fc.property(calls, billionths, billionths, (calls, input, output) => {
    const { cost } = sumUsage(calls, {
      inputPerMillion: Number(`${input}e-9`),
      outputPerMillion: Number(`${output}e-9`),
    });
    const exact = calls.reduce((sum, call) => sum + BigInt(call.input) * input + BigInt(call.output) * output, 0n);
    const over = BigInt(Math.round(cost * 1e9)) * 1_000_000n - exact;
    return over >= 0n && over < 1_000_000n;
  });
  fc.assert(property, { seed: 1, numRuns: 1_000 });
  const call = { input: 1_000_000, output: 1_000_000 };
  expect(sumUsage([call], { inputPerMillion: 0.1, outputPerMillion: 0.2 }).cost).toBe(0.3);
});

test("tokens that a provider counts apart are not lost", () => {
  expect(sumUsage([{ input: 10, output: 5, total: 115 }], prices)).toEqual({ tokens: 115, cost: 0.001605 });
  expect(sumUsage([{ input: 10, output: 5, cacheRead: 100 }], prices)).toEqual({ tokens: 115, cost: 0.000405 });
});

test.each([{}, { input: 0, output: 0 }, { input: 5 }, { input: Number.NaN, output: 1 }, { input: -1, output: 3 }])(
  "a call counted as %j makes the whole unknown",
  (call) => expect(sumUsage([{ input: 1, output: 1 }, call], prices)).toStrictEqual({}),
);

test.each([
  [{ inputPerMillion: 3 }, "prices.outputPerMillion"],
  [{ ...prices, inputPerMillion: -1 }, "prices.inputPerMillion"],
  [{ ...prices, cachedInputPerMillion: "1" }, "prices.cachedInputPerMillion"],
  [{ ...prices, cached: 1 }, 'Unrecognized key: "cached"'],
  [null, "prices: "],
])("prices of %j are refused, even with nothing to price", (given, message) => {
  expect(() => sumUsage([], given)).toThrow(message);
});
