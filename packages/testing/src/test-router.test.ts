import { readFile } from "node:fs/promises";
import { RetryAfter } from "@drasi-agent-router/consumer";
import { expect, test } from "vitest";
import { z } from "zod";
import * as api from "./index.ts";

const row = { after: { id: 1, secret: "hush" } };
const onWake = () => {};

async function started(subscription = {}, options = {}, routerOptions = {}) {
  const router = await api.startTestRouter({ queries: ["parcels", "vans"], ...routerOptions });
  const agent = await router.startAgent({ onWake, subscriptions: { parcels: subscription }, ...options });
  return { router, agent };
}

test("emit gives each operation's change with every digit, and gives each wake once", async () => {
  const { router } = await started();
  const [a, b] = [{ id: 9007199254740993n }, { id: 2 }];
  const [wake, ...others] = await router.emit("parcels", [{ after: a }, { before: a, after: b }, { before: b }]);
  expect(wake).toMatchObject({ agentName: "TestAgent", routerId: "test/router", queryId: "parcels", attempt: 1 });
  expect(wake.changes).toMatchObject([
    { op: "i", after: a },
    { op: "u", before: a, after: b },
    { op: "d", before: b },
  ]);
  expect([others, await router.settle()]).toEqual([[], []]);
});

test("no time passes while a filter loads, and the clock shows only whole milliseconds", async () => {
  const { router } = await started({ where: "after.id == 1" }, { pacing: { batchWaitMs: 0 } });
  expect(await router.emit("parcels", row)).toMatchObject([{ at: Date.UTC(2026, 0, 1) }]);
  await router.clock.advance(0.5);
  expect(await router.emit("parcels", row)).toMatchObject([{ at: Date.UTC(2026, 0, 1) + 1 }]);
});

test("a fixed subscription to a query that the router lacks is refused at start", async () => {
  await expect(started({}, {}, { queries: ["vans"] })).rejects.toThrow('no query "parcels". It has "vans"');
});

test("a handler is seen wherever it is given", async () => {
  const router = await api.startTestRouter({ queries: ["a", "b", "c"] });
  const agent = await router.startAgent({ subscriptions: { a: { onWake } }, queries: { b: { onWake } } });
  await agent.subscribe("b");
  await agent.subscribe("c", { onWake });
  for (const queryId of ["a", "b", "c"]) expect(await router.emit(queryId, row)).toMatchObject([{ queryId }]);
});

test("the clock stands still for a handler's real I/O, and runs through the waits between attempts", async () => {
  const error = new Error("no");
  const slow = async ({ attempt }) => {
    for (let n = 0; n < 50; n++) await readFile(new URL(import.meta.url));
    if (attempt === 1) throw error;
  };
  const { router } = await started({}, { onWake: slow, timeoutMs: 1 });
  const wakes = await router.emit("parcels", row);
  expect(wakes.map((wake) => [wake.error, wake.signal.aborted])).toEqual([
    [error, false],
    [undefined, false],
  ]);
  expect(wakes[1].at - wakes[0].at).toBeGreaterThanOrEqual(500);
});

test("settle waits for changes that a full journal left in the broker", async () => {
  const { router } = await started({}, { journal: { itemsMax: 100 }, pacing: { batchSize: 100, batchWaitMs: 30 } });
  for (let id = 0; id < 300; id++) await router.publish("parcels", { after: { id } });
  expect((await router.settle()).flatMap(({ changes }) => changes)).toHaveLength(300);
});

test("a change sent while an agent is stopped wakes the next with its name", async () => {
  const { router, agent } = await started();
  await agent.stop();
  await expect(router.emit("parcels", row)).rejects.toThrow("No agent is running");
  await router.startAgent({ onWake, subscriptions: { parcels: {} } });
  expect(await router.settle()).toMatchObject([{ changes: [row] }]);
});

test.each([
  ["vans", {}, 'TestAgent is not subscribed to it (its subscriptions: "parcels")'],
  ["parcels", { operations: ["u", "d"] }, "only to the operations u, d"],
  ["parcels", { where: "after.id > 1" }, "1 filtered by where or changed"],
  ["parcels", { where: "after.missing > 1" }, "1 dead (filter_failed: "],
  ["parcels", { schema: z.object({ secret: z.number() }) }, "1 dead (invalid_row: "],
])("emit to %s says why nothing woke (%#)", async (queryId, subscription, why) => {
  const { router } = await started(subscription);
  const { code, message } = await router.emit(queryId, row).catch((error) => error);
  expect(code).toBe("no_wake");
  expect(message).toContain(`Waited for a wake of "${queryId}"`);
  expect(message).toContain(why);
  expect(message).not.toContain("hush");
});

test("settle says why changes still wait, and a later call gives their wakes", async () => {
  const { router, agent } = await started({}, { pacing: { wakesMax: 1, batchSize: 1 } });
  await agent.pause();
  await expect(router.emit("parcels", [row, row])).rejects.toThrow(/600000 ms.*has 2 waiting\. It is paused/);
  await agent.resume();
  await expect(router.settle({ withinMs: 5_000 })).rejects.toThrow(/5000 ms.*has 1 waiting\. Its budget/);
  expect(await router.settle({ withinMs: 3_600_000 })).toHaveLength(2);

  const busy = await started({}, { onWake: () => Promise.reject(new RetryAfter(3_600_000)) });
  await expect(busy.router.emit("parcels", row)).rejects.toThrow("Its last wake threw RetryAfter");
});

test("a handler that hangs is named, times out when the clock is stepped, and does not hold up stop", async () => {
  const { router, agent } = await started(
    {},
    { onWake: () => new Promise(() => {}), timeoutMs: 5_000, retry: { attemptsMax: 1 } },
    { handlerMsMax: 10 },
  );
  await expect(router.emit("parcels", row)).rejects.toThrow(/10 ms of real time.*TestAgent.*"parcels"/);
  await router.clock.advance(5_000);
  expect(await router.settle()).toMatchObject([{ signal: { aborted: true } }]);
  expect((await agent.status()).counts.dead).toBe(1);
  await router.publish("parcels", row);
  await router.clock.advance(1_000);
  await router.stop();
  await expect(agent.listQueries()).rejects.toThrow("It has stopped");
});

test.each([
  ["parcel", row, 'no query "parcel". It has ["parcels","vans"]'],
  ["parcels", { id: 1 }, "{ after: row }"],
  ["parcels", [], "{ after: row }"],
  ["parcels", { after: [1] }, "The router would drop these changes: addedResults[0]"],
  ["parcels", { after: { at: new Date(Number.NaN) } }, "/at holds an invalid Date"],
])("a bad change is refused at once (%#)", async (queryId, change, why) => {
  const { router } = await started();
  await expect(router.publish(queryId, change)).rejects.toThrow(why);
});
