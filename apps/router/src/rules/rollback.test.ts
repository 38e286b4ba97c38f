import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { describe, expect, test } from "vitest";
import { emptyStore, rollbacksIn, snapshot } from "../../../../tests/support/rollback.ts";
import { createRouter } from "../router.ts";

const routerId = "ns/router";
const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const queries = { q: { title: "T", description: "D" }, r: { title: "T", description: "D" } };
const failing = (isHit) => (call, proceed) => (isHit(call) ? Promise.reject(new Error("down")) : proceed());

function setUp(replicas) {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const log = recordingLogger();
  let sequence = 0;
  async function start() {
    const backend = world.backend();
    const router = createRouter({ routerId, backend, queries, replicas, log });
    await clock.until(router.start());
    const get = (url) => clock.until(backend.request({ method: "GET", url }));
    const call = async (tool, name, fields) => {
      const request = { query_id: "q", subscriber: agent(name), subscription_incarnation: "1", ...fields };
      expect((await clock.until(router.callTool(tool, request))).isError).toBeFalsy();
    };
    return {
      backend,
      subscribe: (name, fields) => call("subscribe", name, { operations: ["i"], ...fields }),
      unsubscribe: (name, fields) => call("unsubscribe", name, fields),
      health: async () => (await get("/healthz")).status,
      rules: async () =>
        JSON.parse((await get("/admin/rules")).body)
          .rules.map((rule) => `${rule.subscriber.agent_name} ${rule.query_id} ${rule.operations.join("")}`)
          .sort(),
      async send() {
        const rows = { addedResults: [{}], updatedResults: [], deletedResults: [] };
        const json = JSON.stringify({ kind: "change", queryId: "q", sequence: ++sequence, sourceTimeMs: 1, ...rows });
        const body = wrapPackedEvent({ id: `e${sequence}`, queryId: "q", json });
        const response = await clock.until(backend.request({ method: "POST", url: eventRoute("q"), body }));
        expect(JSON.parse(response.body).status).toBe("SUCCESS");
      },
    };
  }
  const got = (name) =>
    world.messages(agentInboxTopic(routerId, agent(name))).map((text) => JSON.parse(text).data.event.seq);
  return { clock, world, log, start, got };
}

describe.each([false, true])("with replicas: %s", (replicas) => {
  test.each(["goes back 500 ms", "is emptied"])("when the store %s, an idle router stores it again", async (how) => {
    const { clock, world, log, start, got } = setUp(replicas);
    const router = await start();
    for (let n = 0; n < 50; n++) await router.subscribe(`old ${n}`, { query_id: "r" });
    await router.subscribe("Updated");
    await router.subscribe("Gone");
    const restore = await snapshot(world);
    await router.subscribe("Updated", { operations: ["i", "d"] });
    await router.unsubscribe("Gone");
    await router.subscribe("New");
    const acknowledged = await router.rules();
    await clock.advance(500);
    await (how === "is emptied" ? emptyStore(world) : restore());

    await clock.advance(6_000);
    expect(rollbacksIn(log)).toEqual(["rules"]);
    await router.send();
    expect([got("Updated"), got("Gone"), got("New")]).toEqual([[1], [], [1]]);
    expect(world.state.keys().filter((key) => key.endsWith(":manifest"))).toHaveLength(1);
    router.backend.crash();
    expect(await (await start()).rules()).toEqual(acknowledged);
  });

  test("a rule that is confirmed after the store was emptied is routed, and one that is removed is not", async () => {
    const { world, start, got } = setUp(replicas);
    const router = await start();
    const other = replicas ? await start() : router;
    for (const operations of [["u"], ["d"], ["i"]]) await router.subscribe("A", { query_id: "r", operations });
    await router.subscribe("B");
    await other.send();
    await emptyStore(world);
    await router.subscribe("A");
    await router.unsubscribe("B");
    await router.send();
    await other.send();
    expect([got("A"), got("B")]).toEqual([[2, 3], [1]]);
    expect(await (await start()).rules()).toEqual(["A q i", "A r i"]);
  });

  test("health fails until the rules are stored again", async () => {
    const { clock, world, start } = setUp(replicas);
    const router = await start();
    await router.subscribe("A");
    await emptyStore(world);
    const heal = world.intercept(failing((call) => call.kind === "put"));
    await clock.advance(8_000);
    expect(await router.health()).toBe(503);
    heal();
    await clock.advance(6_000);
    expect([await router.health(), await (await start()).rules()]).toEqual([200, ["A q i"]]);
  });

  test("a retirement that the store lost is stored again", async () => {
    const { clock, world, start } = setUp(replicas);
    const router = await start();
    await router.subscribe("A");
    const restore = await snapshot(world);
    const body = JSON.stringify({ agent: "apps/depot/A" });
    const response = await clock.until(
      router.backend.request({ method: "POST", url: "/admin/subscribers/retire", body }),
    );
    expect(response.status).toBe(200);
    await restore();
    await clock.advance(6_000);
    const restarted = await start();
    expect(await restarted.rules()).toEqual([]);
    await expect(restarted.subscribe("A")).rejects.toThrow(/falsy/);
  });
});

test("a replica puts back what was lost, and keeps what another has confirmed since", async () => {
  const { clock, world, start } = setUp(true);
  const [one, two] = [await start(), await start()];
  await one.subscribe("A");
  const restore = await snapshot(world);
  await one.unsubscribe("A");
  await one.subscribe("A", { subscription_incarnation: "2", operations: ["u"] });
  await restore();
  await two.subscribe("A", { query_id: "r" });
  await clock.advance(2_000);
  for (const router of [one, two, await start()]) expect(await router.rules()).toEqual(["A q u", "A r i"]);
});

test("when a bucket goes back and the change record does not, a confirmed rule holds at once at every replica", async () => {
  const { world, start, got } = setUp(true);
  const [one, two] = [await start(), await start()];
  for (const operations of [["u"], ["d"], ["i"]]) await one.subscribe("A", { query_id: "r", operations });
  await emptyStore(world, (key) => /:rules:.*:\d+$/.test(key));
  await two.subscribe("A");
  await one.send();
  expect(got("A")).toEqual([1]);
});

describe("an outbox", () => {
  async function withHeldDelivery() {
    const rig = setUp(false);
    const router = await rig.start();
    await router.subscribe("A");
    const restore = await snapshot(rig.world);
    const heal = rig.world.intercept(failing((call) => call.kind === "publish"));
    await router.send();
    await rig.clock.advance(500);
    return { ...rig, router, restore, heal };
  }

  test.each(["goes back", "is emptied"])("goes on when the store %s, and is found after a restart", async (how) => {
    const { clock, world, log, start, got, router, restore, heal } = await withHeldDelivery();
    await (how === "is emptied" ? emptyStore(world) : restore());
    await router.send();
    await clock.advance(20_000);
    expect(rollbacksIn(log)).toEqual(expect.arrayContaining(["outbox", "inbox registry"]));
    router.backend.crash();
    heal();
    const restarted = await start();
    await restarted.send();
    await clock.advance(20_000);
    expect(got("A")).toEqual([2, 3]);
  });

  test("is entered again before it takes a delivery, so that a crash just after a rollback strands nothing", async () => {
    const { clock, start, got, router, restore, heal } = await withHeldDelivery();
    await restore();
    await router.send();
    router.backend.crash();
    heal();
    await start();
    await clock.advance(20_000);
    expect(got("A")).toEqual([2]);
  });

  test("is entered again in a registry that alone was lost", async () => {
    const { clock, world, start, got, router, heal } = await withHeldDelivery();
    await emptyStore(world, (key) => key.includes(":outboxes:"));
    await clock.advance(5_000);
    router.backend.crash();
    heal();
    await start();
    await clock.advance(20_000);
    expect(got("A")).toEqual([1]);
  });

  test("that has lost a segment says how many deliveries it held, and sends the rest", async () => {
    const { clock, world, log, start, got, router, heal } = await withHeldDelivery();
    for (let n = 1; n < 60; n++) await router.send();
    router.backend.crash();
    await emptyStore(world, (key) => /:outbox:.*:s0$/.test(key));
    heal();
    await start();
    await clock.advance(20_000);
    const { count } = log.lines.find(({ fields }) => fields.reason === "store_rollback").fields;
    expect(count).toBeLessThan(60);
    expect(got("A")).toEqual(Array.from({ length: 60 - count }, (_, n) => count + 1 + n));
  });

  test("is drained when the clock steps back an hour", async () => {
    const { clock, got, heal } = await withHeldDelivery();
    clock.stepTimeOfDay(-3_600_000);
    heal();
    await clock.advance(20_000);
    expect(got("A")).toEqual([1]);
  });

  test("that cannot be written holds an event for seconds, even if the clock steps back an hour", async () => {
    const { clock, world, router } = await withHeldDelivery();
    world.intercept(failing(() => true));
    clock.setTimer(1_000, () => clock.stepTimeOfDay(-3_600_000));
    const startMs = clock.monotonic();
    await expect(router.send()).rejects.toThrow(/RETRY/);
    expect(clock.monotonic() - startMs).toBeLessThan(7_000);
  });
});
