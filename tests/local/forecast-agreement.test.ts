import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "@drasi-agent-router/runtime";
import { forecast, startTestRouter } from "drasi-agent-router/testing";
import { expect, test } from "vitest";
import { seededCase } from "../forecast/seeded-case.ts";
import { repositoryRoot } from "../support/index.ts";

/** Publishes the events to a real router and agent, and writes down the history as it goes. */
async function realRun({ events, settings: { subscription, pacing, spend }, perWake: { durationMs, ...usage } }) {
  const router = await startTestRouter({ queries: ["q"] });
  const { clock } = router;
  const [history, arrivals, run] = [[], [], { wakes: 0, longestWaitMs: 0 }];
  const agent = await router.startAgent({
    subscriptions: { q: subscription },
    pacing,
    spend,
    decisions: false,
    metrics: false,
    async onWake({ changes, signal, report }) {
      run.wakes++;
      for (const id of changes.flatMap(({ eventId, mergedEventIds = [] }) => [eventId, ...mergedEventIds])) {
        run.longestWaitMs = Math.max(run.longestWaitMs, clock.now() - arrivals[id.split(":")[3] - 1]);
      }
      if (durationMs > 0) await sleep(clock, durationMs, signal);
      signal.throwIfAborted();
      report(usage);
    },
  });
  for (const { afterMs, changes } of events) {
    await clock.advance(afterMs);
    const sequence = arrivals.push(clock.now());
    await router.publish("q", changes);
    history.push({
      kind: "change",
      queryId: "q",
      sequence,
      sourceTimeMs: clock.now(),
      at: clock.now(),
      addedResults: changes.filter(({ before }) => !before).map(({ after }) => after),
      updatedResults: changes.filter(({ before, after }) => before && after),
      deletedResults: changes.filter(({ after }) => !after).map(({ before }) => before),
    });
  }
  do await clock.advance(10_000);
  while ((await agent.status()).waiting > 0);
  const { handled, merged, expired, dropped, dead } = (await agent.status()).counts;
  await router.stop();
  return { history, real: { ...run, handled, merged, skipped: expired + dropped + dead } };
}

const slow = { timeout: 600_000 };

test(
  "over 200 seeded histories and options, a forecast has the wakes of a real agent on the test router",
  slow,
  async () => {
    const [seen, firstSeed] = [new Set(), Number(process.env.FUZZ_SEED ?? 0)];
    for (let seed = firstSeed; seed < firstSeed + 200; seed++) {
      const given = seededCase(seed);
      const { history, real } = await realRun(given);
      const { present } = await forecast({ history, present: given.settings, perWake: given.perWake });
      expect.soft(present, `seed ${seed}`).toMatchObject({ ...real, waiting: 0 });
      for (const each of [...Object.keys(present.reasons), present.budgetRunsOut?.limit]) seen.add(each);
    }
    // The seeds reach every way in which options end a change, and every kind of budget.
    const reasons =
      "cancelled changed coalesced key_cap no_longer_matches operations over_budget row_left too_old where";
    expect([...seen]).toEqual(expect.arrayContaining([...reasons.split(" "), "wakes", "tokens", "cost"]));
  },
);

const recorded = (name) => readFileSync(join(repositoryRoot, "tests/forecast", name), "utf8");

test.each(Object.entries(JSON.parse(recorded("recorded-wakes.json"))))(
  "a forecast is within a tenth of the wakes of the recorded agent %s, on the real clock",
  async (_name, { settings, durationMs, wakes }) => {
    const history = recorded("recorded-history.jsonl");
    const { present } = await forecast({ history, present: settings, perWake: { durationMs } });
    expect(wakes).toBeGreaterThanOrEqual(20);
    expect(Math.abs(present.wakes - wakes) / wakes).toBeLessThanOrEqual(0.1);
  },
);
