import assert from "node:assert/strict";
import { test } from "node:test";
import { startTestRouter } from "drasi-agent-router/testing";
import { vanBooker } from "./fixed-subscriptions.ts";

await test("only a heavy parcel gets a van", async () => {
  const booked = [];
  const router = await startTestRouter({ queries: ["late-parcels"] });
  const agent = await router.startAgent(vanBooker(async ({ depot }) => void booked.push(depot)));

  const wakes = await router.emit("late-parcels", { after: { parcelId: 1, depot: "Hull", weightKg: 25 } });
  assert.equal(wakes.length, 1);

  await router.publish("late-parcels", { after: { parcelId: 2, depot: "York", weightKg: 3 } });
  await router.publish("late-parcels", { after: { parcelId: 3, depot: null, weightKg: 30 } });
  assert.deepEqual(await router.settle(), []);

  const { counts } = await agent.status();
  assert.deepEqual([counts.handled, counts.filtered, counts.dead], [1, 1, 1]);
  assert.deepEqual(booked, ["Hull"]);
});
