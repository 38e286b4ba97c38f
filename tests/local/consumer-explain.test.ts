import { GiveUp, RetryAfter } from "@drasi-agent-router/consumer";
import { describe, expect, test, vi } from "vitest";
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

describe("with 6,000 changes waiting and as many on record", () => {
  /** Each row has `id`, and `twin`, which is no subscription's key. */
  async function busy(options = {}) {
    const { r, agent } = await subscribed({ pacing: { batchSize: 500 }, ...options }, { key: ["id"] });
    const emit = (from) => r.emit({ added: range(6_000, from).map((id) => ({ id, twin: -id })) });
    await emit(0);
    await r.drained(agent, 6_000);
    await agent.pause();
    await emit(6_000);
    await r.clock.advance(2_000);
    let reads = 0;
    r.world.intercept((call, go) => ((reads += Number(/:(journal|decisions):/.test(call.key) && !call.value)), go()));
    const ask = async (by, more) => {
      const before = reads;
      const { reason, changes } = await by.explain({ queryId: "parcels", ...more });
      return { reason, count: changes.length, reads: reads - before };
    };
    return { r, agent, ask };
  }

  test("any replica reads them once, and then only what the question needs", async () => {
    const { r, agent, ask } = await busy();
    const other = await r.start();
    expect((await ask(other, { key: { id: 1 } })).reads).toBeGreaterThan(20);
    await r.emit({ added: [{ id: 3_000, twin: 0 }] });
    await r.clock.advance(1_000);
    const answers = [
      await ask(other, { key: { id: "9000" } }),
      await ask(other, { key: { id: 3_000 } }),
      await ask(other, { key: { id: 4_000 } }),
      await ask(other, { eventIds: ["drasi:v1:parcels:2:i:77"] }),
      await ask(other, { key: { id: -5 } }),
    ];
    expect(answers.map(({ reason, count }) => `${count} ${reason}`).join()).toBe(
      "1 paused,2 paused,1 done,1 paused,0 never_received",
    );
    expect(Math.max(...answers.map(({ reads }) => reads))).toBeLessThanOrEqual(4);
    expect(await ask(other, { key: { twin: -7_000 } })).toMatchObject({ reason: "paused" });

    await agent.resume();
    await r.drained(agent, 12_001);
    await r.clock.advance(1_000);
    expect(await ask(other, { key: { id: 9_000 } })).toMatchObject({ reason: "done", count: 1 });
  });

  test("an agent that serves admin routes has indexed its journal before the first question", async () => {
    const { r, ask } = await busy({ decisions: false });
    const served = await r.start({ decisions: false });
    served.adminHandler();
    await r.clock.advance(1_000);
    const parses = vi.spyOn(JSON, "parse");
    expect(await ask(served, { key: { id: 9_000 } })).toMatchObject({ reason: "paused" });
    expect(parses.mock.calls.length).toBeLessThan(100);
    parses.mockRestore();
  });
});

test("of a row with many changes, the latest hundred are given", async () => {
  const { r, agent, incarnation } = await subscribed({}, { key: ["id"] });
  await agent.pause();
  for (const seq of range(250, 1)) await r.deliver(agent, delivery({ incarnation, seq, after: row }));
  const sequences = async () =>
    (await agent.explain(question)).changes.map(({ eventId }) => Number(eventId.split(":")[3]));
  expect(await sequences()).toEqual(range(100, 151));
  await agent.resume();
  await r.drained(agent, 250);
  expect(await sequences()).toEqual(range(100, 151));
});
