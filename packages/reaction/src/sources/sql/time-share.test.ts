import fc from "fast-check";
import { expect, test } from "vitest";
import { TimeShare } from "./time-share.ts";

/** The runs of a query that is asked for all the time. */
function eagerRuns(durations) {
  const share = new TimeShare();
  return durations.map((durationMs) => {
    const startMs = Math.max(0, share.earliestStartMs());
    const run = { startMs, endMs: startMs + durationMs };
    share.record(run);
    return run;
  });
}

const busyMs = (runs, fromMs, toMs) =>
  runs.reduce((sum, run) => sum + Math.max(0, Math.min(toMs, run.endMs) - Math.max(fromMs, run.startMs)), 0);

test("a query runs for at most a fifth of any ten seconds, though its runs vary by 5%", () => {
  const noise = fc.array(fc.integer({ min: 950, max: 1_000 }), { minLength: 150, maxLength: 150 });
  const property = fc.property(fc.integer({ min: 20, max: 2_000 }), noise, (usualMs, shares) => {
    const runs = eagerRuns(shares.map((share) => (usualMs * share) / 1_000));
    expect(Math.max(...runs.map(({ endMs }) => busyMs(runs, endMs - 10_000, endMs)))).toBeLessThanOrEqual(2_000.001);
  });
  fc.assert(property, { seed: 1 });
});

test("a query that takes over two seconds runs for at most a fifth of its cycle", () => {
  expect(eagerRuns([3_000, 3_000])[1].startMs).toBeGreaterThanOrEqual(15_000);
});

test("a quick query is never made to stand still", () => {
  const runs = eagerRuns(Array(3_000).fill(2));
  expect(Math.max(...runs.slice(1).map((run, at) => run.startMs - runs[at].endMs))).toBe(9);
});
