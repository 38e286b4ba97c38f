import { GiveUp } from "@drasi-agent-router/consumer";
import { agentDeadLetterTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { delivery, failing, range, routerId, subscribed, subscriber } from "../support/rig.ts";

/** An agent whose handler has given up on `count` changes of one row, and is mended. */
async function withLetters(count, pacing = {}, options = {}) {
  let isBroken = true;
  const onWake = () => (isBroken ? Promise.reject(new GiveUp("no")) : undefined);
  const { r, agent } = await subscribed({ onWake, pacing: { batchSize: 1, ...pacing } }, { key: ["id"], ...options });
  for (const v of range(count)) {
    await r.emit({ added: [{ id: 1, v }] });
    await r.drained(agent, v + 1);
  }
  isBroken = false;
  return { r, agent, redrive: (chosen = {}) => r.clock.until(agent.redriveDeadLetters(chosen)) };
}

test("a redrive keeps the event ID, is no duplicate, and has a new idempotency key", async () => {
  const { r, agent, redrive } = await withLetters(1);
  const [{ id, eventId }] = await r.deadLetters(agent);
  expect(await redrive({ dryRun: true })).toEqual([{ id, eventId, result: "redriven" }]);
  expect(await agent.status()).toMatchObject({ admitted: 1, deadLetters: { count: 1 } });
  await redrive({ ids: [id] });
  expect(await r.drained(agent, 2)).toMatchObject({ counts: { handled: 1 }, deadLetters: { count: 0 } });
  expect(r.wakes[1].changes).toEqual(r.wakes[0].changes);
  expect(r.wakes[1].idempotencyKey).not.toBe(r.wakes[0].idempotencyKey);
  expect((await agent.explain({ queryId: "parcels", key: { id: 1 } })).reason).toBe("done");
});

test.each(["wait", "drop"])("a redrive waits for the budget, with overBudget %s", async (overBudget) => {
  const { r, agent, redrive } = await withLetters(1, { wakesMax: 1, wakesPeriodMs: 60_000, overBudget });
  await redrive();
  expect((await r.drained(agent, 2)).counts.handled).toBe(1);
  expect(r.wakes[1].at - r.wakes[0].at).toBeGreaterThanOrEqual(60_000);
});

test.each([
  { keyCap: { wakesMax: 1 } },
  { catchUp: { ageMsMax: 5_000 } },
  { catchUp: "latest" as const },
  { coalesce: true },
])("each redriven change reaches the handler, despite %o", async (options) => {
  const { r, agent, redrive } = await withLetters(3, {}, options);
  await agent.pause();
  await r.clock.advance(10_000);
  await redrive();
  await agent.resume();
  expect((await r.drained(agent, 6)).counts.handled).toBe(3);
});

test("a letter whose incarnation has ended is kept, and says so", async () => {
  const { r, agent, redrive } = await withLetters(1);
  await agent.unsubscribe("parcels");
  await agent.subscribe("parcels");
  expect(await redrive()).toMatchObject([{ result: "incarnation_ended" }]);
  expect(await r.deadLetters(agent)).toHaveLength(1);
});

test("what the sidecar gave up on is redriven if it is a delivery", async () => {
  const { r, agent, incarnation } = await subscribed({}, { key: ["id"] });
  const mend = r.world.intercept(failing(({ key }) => key?.endsWith(":journal")));
  for (const body of [delivery({ incarnation }), "junk"]) {
    await r.deliver(agent, body, agentDeadLetterTopic(routerId, subscriber));
  }
  mend();
  expect((await agent.explain({ queryId: "parcels", key: { id: 1 } })).detail).toContain("journal_unavailable");
  const results = await r.clock.until(agent.redriveDeadLetters({}));
  expect(results.map(({ result }) => result)).toEqual(["redriven", "not_redrivable"]);
  expect((await r.drained(agent, 1)).counts.handled).toBe(1);
});

test("filters choose what is discarded, and a misspelt one discards nothing", async () => {
  const { r, agent } = await withLetters(3);
  const [first, second, third] = await r.deadLetters(agent);
  await expect(agent.discardDeadLetters({ id: first.id } as object)).rejects.toThrow('"id"');
  for (const none of [{ ids: [] }, { queryId: "vans" }, { reason: "timeout" }]) {
    expect(await agent.discardDeadLetters(none)).toEqual([]);
  }
  expect(await agent.discardDeadLetters({ dryRun: true })).toHaveLength(3);
  await agent.discardDeadLetters({ since: second.at, until: second.at });
  expect(await r.deadLetters(agent)).toEqual([first, third]);
});
