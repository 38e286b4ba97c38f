import { inspect } from "node:util";
import { agentDeadLetterTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import {
  delivery,
  failing,
  gate,
  never,
  routerId,
  subscribed as subscribedRig,
  subscriber,
  untilAborted,
} from "../support/rig.ts";

const subscribed = (options) =>
  subscribedRig({ pacing: { batchSize: 1 }, ...options }, { instructions: "Tell the depot." });

test("each operation wakes the agent with its rows, its instructions and every digit", async () => {
  const { r, agent, wakes } = await subscribed();
  const [before, after] = [{ id: 9007199254740993n }, { id: 2 }];
  await r.emit({ added: [after], updated: [{ before, after }], deleted: [before] });
  await r.drained(agent, 3);
  expect(wakes.flatMap(({ changes }) => changes).toSorted((a, b) => a.op.localeCompare(b.op))).toEqual([
    { eventId: "drasi:v1:parcels:1:d:0", idempotencyKey: expect.any(String), op: "d", before },
    { eventId: "drasi:v1:parcels:1:i:0", idempotencyKey: expect.any(String), op: "i", after },
    { eventId: "drasi:v1:parcels:1:u:0", idempotencyKey: expect.any(String), op: "u", before, after },
  ]);
  expect(wakes[0]).toMatchObject({ queryId: "parcels", instructions: "Tell the depot.", attempt: 1 });
  expect(new Set(wakes.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(3);
});

test("a failing wake is retried with backoff and one key, holds up no other, and ends as a dead letter", async () => {
  const onWake = ({ changes: [{ after }] }) => {
    if (!after.bad) return;
    // What a handler does to a row must not reach the next attempt.
    after.bad = false;
    throw new TypeError("no");
  };
  const { r, agent, wakes } = await subscribed({ onWake, retry: { attemptsMax: 4 } });
  await r.emit({ added: [{ bad: true }, { bad: false }] });
  expect((await r.drained(agent, 2)).counts).toMatchObject({ handled: 1, dead: 1 });
  const tries = wakes.filter(({ idempotencyKey }) => idempotencyKey === wakes.at(-1).idempotencyKey);
  expect(tries.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 4]);
  for (const [index, fullMs] of [1_000, 2_000, 4_000].entries()) {
    expect(tries[index + 1].at - tries[index].at).toSatisfy((waitMs) => waitMs >= fullMs / 2 && waitMs <= fullMs);
  }
  expect(await r.deadLetters(agent)).toMatchObject([
    {
      reason: "handler_failed",
      detail: "The handler threw TypeError.",
      original: expect.stringContaining('"bad":true'),
    },
  ]);
});

test("a wake cut short by a crash runs again with the same key, and a finished one does not", async () => {
  const { r, agent, wakes, clock } = await subscribed({ onWake: ({ changes }) => changes[0].after.slow && never() });
  await r.emit({ added: [{ slow: false }, { slow: true }] });
  await clock.until(async () => wakes.length === 2 && (await agent.status()).counts.handled === 1);
  const slow = wakes.splice(0).find(({ changes }) => changes[0].after.slow);
  agent.backend.crash();
  await r.drained(await r.start(), 2);
  expect(wakes).toMatchObject([{ idempotencyKey: slow.idempotencyKey, changes: slow.changes, attempt: 1 }]);
});

test("a wake that kills its process every time ends as a dead letter", async () => {
  const { r, agent, wakes, clock } = await subscribed({ onWake: never });
  await r.emit({ added: [{ id: 1 }] });
  let current = agent;
  for (let runs = 1; runs <= 10; runs++) {
    await clock.until(() => wakes.length === runs);
    current.backend.crash();
    current = await r.start({ onWake: never });
  }
  await r.drained(current, 1);
  expect(await r.deadLetters(current)).toMatchObject([{ reason: "interrupted" }]);
});

test("stop waits for a running wake, and past its grace aborts it without using an attempt", async () => {
  const finish = gate();
  const { r, agent, wakes, clock } = await subscribed({
    onWake: (wake) => (wake.changes[0].after.quick ? finish : untilAborted(wake)),
  });
  await r.emit({ added: [{ quick: true }, { quick: false }] });
  await clock.until(() => wakes.length === 2);
  const stopping = agent.stop({ graceMs: 5_000 });
  await clock.advance(4_000);
  finish.open();
  await clock.until(stopping);
  wakes.length = 0;
  await r.drained(await r.start(), 2, 1_000);
  expect(wakes).toMatchObject([{ attempt: 1, changes: [{ after: { quick: false } }] }]);
});

test("a wake that finishes while the store is down is recorded when it is back, and does not run again", async () => {
  const finish = gate();
  const { r, agent, wakes, clock, world } = await subscribed({ onWake: () => finish });
  await r.emit({ added: [{ id: 1 }] });
  await clock.until(() => wakes.length === 1);
  const heal = world.intercept(failing(({ kind }) => kind !== "publish"));
  finish.open();
  await clock.advance(120_000);
  heal();
  await r.emit({ added: [{ id: 2 }] });
  await r.drained(agent, 2);
  expect(wakes.map(({ changes }) => changes[0].after.id)).toEqual([1, 2]);
});

test("no row or instruction reaches a log or an error on any of the consumer's failure paths", async () => {
  const marker = "MARKER-7f3a";
  const after = { [marker]: marker };
  const errors = [];
  const onWake = (wake) => {
    if (wake.attempt === 1) return untilAborted(wake);
    throw wake.attempt === 2 ? marker : Object.assign(new Error(marker), { name: marker, code: marker });
  };
  const { r, agent, world, clock, log } = await subscribed({
    onWake,
    timeoutMs: 100,
    journal: { itemsMax: 1 },
    retry: { attemptsMax: 5 },
  });
  await agent.subscribe("parcels", { instructions: marker });
  const incarnation = r.incarnation();
  const messages = [
    marker,
    `{"data":${marker}`,
    ...[{ [marker]: 1 }, { routerId: `${marker}/x` }, { schemaVersion: marker }, { eventId: marker }].map((fields) =>
      delivery({ incarnation, after, ...fields }),
    ),
    ...[{ incarnation: "old" }, { incarnation }, { incarnation, seq: 2 }].map((fields) =>
      delivery({ ...fields, after }),
    ),
  ];
  const sendAll = async () => {
    for (const topic of [agent.inbox, agentDeadLetterTopic(routerId, subscriber)]) {
      for (const message of messages) await r.deliver(agent, message, topic);
    }
    for (const instructions of [`${marker}!`, marker.repeat(5_000)]) {
      await clock.until(agent.subscribe("vans", { instructions })).catch((error) => errors.push(error));
    }
  };
  await sendAll();
  for (const kinds of [["put"], ["get", "put"]]) {
    const heal = world.intercept((call, proceed) =>
      kinds.includes(call.kind) ? Promise.reject(new Error(marker)) : proceed(),
    );
    await sendAll();
    heal();
  }
  r.onCall = () => Promise.reject(new Error(marker));
  await sendAll();
  await r.drained(agent, 1);
  const letters = await r.deadLetters(agent);
  expect(new Set(letters.map(({ reason }) => reason))).toEqual(
    new Set(["malformed", "wrong_router", "journal_full", "handler_failed"]),
  );
  const said = inspect([log.lines, errors, letters.map(({ detail }) => detail)], { depth: 9, maxArrayLength: null });
  expect(errors.length).toBeGreaterThan(5);
  expect(said).toContain("Could not admit a delivery.");
  expect(said).not.toContain(marker);
});
