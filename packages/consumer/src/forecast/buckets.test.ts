import fc from "fast-check";
import { expect, test } from "vitest";
import { bucketsFor, countByBucket } from "./buckets.ts";

test("any span fits in 120 buckets, with its ends in the first and the last", () => {
  const widths = [1_000, 30_000, 3_600_000, 86_400_000];
  const nearLimit = fc.tuple(
    fc.constantFrom(...widths),
    fc.integer({ min: 118, max: 121 }),
    fc.integer({ min: -1, max: 1 }),
  );
  const spans = fc.oneof(
    fc.nat(),
    fc.integer({ min: 0, max: 1e13 }),
    nearLimit.map(([ms, count, off]) => ms * count + off),
  );
  fc.assert(
    fc.property(fc.integer({ min: 0, max: 2e12 }), spans, (firstAt, spanMs) => {
      const counts = countByBucket([firstAt, firstAt + spanMs], bucketsFor(firstAt, firstAt + spanMs));
      expect(counts.length).toBeLessThanOrEqual(120);
      expect([counts[0], counts.at(-1)]).toEqual(counts.length === 1 ? [2, 2] : [1, 1]);
    }),
    { seed: 1, numRuns: 500 },
  );
});
