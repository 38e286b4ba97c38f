import { GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { expect, test } from "vitest";
import { z } from "zod";
import { delivery, failing, never, range, rig, subscribed } from "../support/rig.ts";

const row = { id: "SECRET-7", v: 1 };
const question = { queryId: "parcels", key: { id: row.id } };
const insert = { after: row };
const update = { seq: 2, before: row, after: { ...row, v: 2 } };
const other = { seq: 9, after: { id: 0 } };
const throwing = (error) => ({ onWake: () => Promise.reject(error) });
const oneWake = { wakesMax: 1, batchSize: 1 };

test.each([
  ["never_received", "Unknown before 2026", {}, {}, [other]],
  ["stale_incarnation", "had ended", {}, {}, [{ ...insert, incarnation: "old" }]],
  ["operation_not_subscribed", "operation", {}, { operations: ["d"] }, [insert]],
  ["filtered", "where", {}, { where: "after.v > 5" }, [insert]],
  ["filtered", "changed", {}, { changed: ["id"] }, [update]],
  ["done,duplicate", "before", {}, {}, [insert, insert]],
  ["merged,done", "finished", {}, { coalesce: true }, [insert, update]],
  ["merged,merged", "came and went", {}, { coalesce: true }, [insert, { seq: 2, before: row, after: null }]],
  ["waiting_for_budget", "until 2026-01-01T01:00", { pacing: oneWake }, {}, [other, insert]],
  ["dropped", "overBudget", { pacing: { ...oneWake, overBudget: "drop" } }, {}, [other, insert]],
  ["waiting", "its batch", { pacing: { batchWaitMs: 60_000 } }, {}, [insert]],
  ["waiting", "put off", throwing(new RetryAfter(60_000)), {}, [insert]],
  ["running", "Attempt 1", { onWake: never }, {}, [insert]],
  ["expired", "catchUp", {}, { catchUp: { ageMsMax: 1_000 } }, [insert]],
  ["handler_failed", "tried again at", throwing(new Error(row.id)), {}, [insert]],
  ["handler_failed", "dead letter (gave_up)", throwing(new GiveUp(row.id)), {}, [insert]],
  ["dead_letter", "invalid_row", {}, { schema: z.object({ v: z.string() }) }, [insert]],
  ["done", "finished", {}, {}, [insert]],
])("explain names %s (%s)", async (reasons, detail, agentOptions, options, deliveries) => {
  const { r, agent, incarnation } = await subscribed(agentOptions, { key: ["id"], ...options });
  for (const each of deliveries) await r.deliver(agent, delivery({ incarnation, ...each }));
  await r.clock.advance(3_000);
  const answer = await agent.explain(question);
  expect(answer).toMatchObject({ reason: reasons.split(",").at(-1), detail: expect.stringContaining(detail) });
  expect(answer.changes.map(({ reason }) => reason).join() || "never_received").toBe(reasons);
  const stored = r.world.state.keys().filter((key) => key.includes(":decision"));
  expect(JSON.stringify([answer, await Promise.all(stored.map((key) => r.world.state.get(key)))])).not.toContain(
    "SECRET",
  );
});

test("a paused agent's change is found in the journal, and by its key once an unsubscribe has silenced it", async () => {
  const { r, agent } = await subscribed({}, { key: ["id"] });
  await agent.pause();
  await r.emit({ added: [row] });
  await r.clock.advance(1_000);
  expect(await agent.explain(question)).toMatchObject({ reason: "paused" });
  await agent.unsubscribe("parcels");
  await r.drained(agent, 1);
  expect(await agent.explain(question)).toMatchObject({ reason: "stale_incarnation" });
});

test("the record outlives a stop, and a crash loses only its last second", async () => {
  const { r, agent } = await subscribed({}, { key: ["id", "depot"] });
  const handle = async (by, id) => {
    await r.emit({ added: [{ id, depot: "York" }] });
    await r.drained(by, id);
  };
  await handle(agent, 1);
  await r.clock.until(agent.stop());
  const second = await r.start();
  await handle(second, 2);
  await r.clock.advance(1_000);
  await handle(second, 3);
  second.backend.crash();
  const third = await r.start();
  const reasonOf = async (id) => (await third.explain({ queryId: "parcels", key: { depot: "York", id } })).reason;
  expect([await reasonOf("1"), await reasonOf(2), await reasonOf(3)]).toEqual(["done", "done", "never_received"]);
  await expect(third.explain({ queryId: "parcels", key: { id: 1 } })).rejects.toThrow("key columns: id, depot");
});

test("without a key, a change is found by its event ID", async () => {
  const { r, agent } = await subscribed();
  await r.emit({ added: [row] });
  await r.drained(agent, 1);
  expect((await agent.explain(question)).detail).toContain("only an event ID");
  expect(await agent.explain({ ...question, eventIds: ["drasi:v1:parcels:1:i:0"] })).toMatchObject({ reason: "done" });
});

test("a full record forgets its oldest decisions, and says from when it knows", async () => {
  const { r, agent } = await subscribed({ decisions: { bytesMax: 300 } }, { key: ["id"] });
  const startedAt = r.clock.now();
  for (const id of range(10)) {
    await r.emit({ added: [{ id }] });
    await r.clock.advance(2_000);
  }
  const [first, last] = await Promise.all([0, 9].map((id) => agent.explain({ queryId: "parcels", key: { id } })));
  expect([first.reason, last.reason]).toEqual(["never_received", "done"]);
  expect(first.unknownBefore).toBeGreaterThan(startedAt + 10_000);
});

test("a record that cannot be written holds up no wake", async () => {
  const { r, agent } = await subscribed({}, { key: ["id"] });
  r.world.intercept(failing(({ key }) => key?.endsWith(":decisions")));
  await r.emit({ added: [row] });
  await r.clock.advance(5_000);
  expect((await agent.status()).counts.handled).toBe(1);
  expect(r.log.lines.map(({ message }) => message).join()).toContain("Could not record decisions");
});

test("switched off, nothing is recorded or counted", async () => {
  const r = await rig();
  const agent = await r.start({ decisions: false, metrics: false, subscriptions: { parcels: { key: ["id"] } } });
  await r.emit({ added: [row] });
  await r.clock.advance(5_000);
  expect(r.wakes).toHaveLength(1);
  expect((await agent.explain(question)).detail).toContain("record is off");
  expect(r.world.state.keys().join()).not.toContain("decision");
  expect((await agent.backend.request({ method: "GET", url: "/metrics" })).body).not.toContain("drasi_agent");
});
