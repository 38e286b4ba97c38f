import { agentDeadLetterTopic } from "@drasi-agent-router/contracts";
import { describe, expect, test } from "vitest";
import {
  delivery,
  failing,
  gate,
  inbox,
  never,
  rig,
  routerId,
  subscribed as subscribedRig,
  subscriber,
} from "../support/rig.ts";

const deadLetterTopic = agentDeadLetterTopic(routerId, subscriber);
const intentsKey = `drasi-agent:${inbox}:intents`;
const noSubscribe = (call, proceed) => (call.tool === "list_queries" ? proceed() : Promise.reject(new Error()));

const subscribed = (options) => subscribedRig(options, { operations: ["i", "u"] });

describe("the admission table", () => {
  test.each([
    ["not JSON", () => "{", "malformed"],
    ["not UTF-8", () => Buffer.from([0xff]), "malformed"],
    ["no data", () => '{"id":"1"}', "malformed"],
    ["an unknown field", (incarnation) => delivery({ incarnation, extra: 1 }), "malformed"],
    ["a wrong event ID", (incarnation) => delivery({ incarnation, eventId: "drasi:v1:vans:1:i:0" }), "malformed"],
    ["a later version", (incarnation) => delivery({ incarnation, schemaVersion: 2 }), "unsupported_version"],
    ["another router", (incarnation) => delivery({ incarnation, routerId: "other/router" }), "wrong_router"],
  ])("%s is dropped, and is one dead letter even when the broker's copy comes too", async (_, make, reason) => {
    const { r, agent, incarnation } = await subscribed();
    expect(await r.deliver(agent, make(incarnation))).toBe("DROP");
    expect(await r.deliver(agent, make(incarnation), deadLetterTopic)).toBe("SUCCESS");
    expect(await r.deadLetters(agent)).toMatchObject([{ reason, original: make(incarnation).toString() }]);
  });

  test.each([
    ["corrupt", "{"],
    ["of an unknown format", '{"format_version":99}'],
  ])("intent that is %s gives RETRY, and stops a start", async (_, text) => {
    const { r, agent, incarnation, world, clock } = await subscribed();
    await world.state.put(intentsKey, text, (await world.state.get(intentsKey)).version);
    await clock.advance(1_000);
    expect(await r.deliver(agent, delivery({ incarnation }))).toBe("RETRY");
    await expect(r.start()).rejects.toThrow(/intents stored at .* left as it is/);
    expect((await world.state.get(intentsKey)).value).toBe(text);
  });

  test("intent that cannot be read gives RETRY, and never a discard", async () => {
    const { r, agent, world } = await subscribed();
    world.intercept(failing(({ key }) => key === intentsKey));
    expect(await r.deliver(agent, delivery({ incarnation: "other" }))).toBe("RETRY");
  });

  test.each([
    ["no intent", async () => ({ queryId: "vans" })],
    ["another incarnation", async () => ({ incarnation: "other" })],
    ["an operation not subscribed", async () => ({ before: { id: 1 }, after: null })],
    [
      "a pending unsubscribe",
      async ({ r, agent }) => {
        r.onCall = noSubscribe;
        await expect(agent.unsubscribe("parcels")).rejects.toMatchObject({ code: "uncertain" });
      },
    ],
    [
      "an unavailable intent",
      async ({ r, agent }) => {
        r.onCall = (call, proceed) => (call.tool === "subscribe" ? r.router.callTool("subscribe", {}) : proceed());
        await expect(agent.subscribe("parcels")).rejects.toMatchObject({ code: "invalid_arguments" });
      },
    ],
  ])("%s is discarded", async (_, arrange) => {
    const setUp = await subscribed();
    const { r, agent, incarnation } = setUp;
    expect(await r.deliver(agent, delivery({ incarnation, ...(await arrange(setUp)) }))).toBe("SUCCESS");
    expect(await agent.status()).toMatchObject({ admitted: 0, deadLetters: { count: 0 } });
  });

  test.each(["vans", "parcels"])(
    "a pending subscribe or update (%s) gives RETRY for any operation",
    async (queryId) => {
      const { r, agent } = await subscribed();
      r.onCall = noSubscribe;
      await expect(agent.subscribe(queryId, { operations: ["u"] })).rejects.toMatchObject({ code: "uncertain" });
      expect(await r.deliver(agent, delivery({ queryId, incarnation: r.incarnation() }))).toBe("RETRY");
    },
  );

  test("anything else is in the journal before SUCCESS, and RETRY if it cannot be", async () => {
    const { r, agent, incarnation, world } = await subscribed({ onWake: never, journal: { itemsMax: 1 } });
    const heal = world.intercept(failing(({ kind }) => kind === "put"));
    expect(await r.deliver(agent, delivery({ incarnation }))).toBe("RETRY");
    heal();
    expect(await r.deliver(agent, delivery({ incarnation }))).toBe("SUCCESS");
    expect(await agent.status()).toMatchObject({ admitted: 1, waiting: 1 });
    expect(await r.deliver(agent, delivery({ incarnation, seq: 2 }))).toBe("RETRY");
  });
});

test("a delivery that overtakes its subscribe's confirmation wakes the agent", async () => {
  const r = await rig();
  const agent = await r.start();
  const confirmation = gate();
  r.onCall = async (call, proceed) => {
    const result = await proceed();
    if (call.tool === "subscribe") await confirmation;
    return result;
  };
  const subscribing = agent.subscribe("parcels");
  await r.clock.settle();
  await r.emit({ added: [{ id: 1 }] });
  await r.clock.advance(1_000);
  expect(r.world.messages(inbox)).toHaveLength(1);
  expect(r.wakes).toEqual([]);
  confirmation.open();
  await subscribing;
  await r.drained(agent, 1);
  expect(r.wakes).toHaveLength(1);
});

test("a delivery that the broker gave up on while its intent was pending wakes the agent in the end", async () => {
  const r = await rig();
  const agent = await r.start();
  r.onCall = noSubscribe;
  await expect(agent.subscribe("parcels")).rejects.toMatchObject({ code: "uncertain" });
  expect(await r.deliver(agent, delivery({ incarnation: r.incarnation() }), deadLetterTopic)).toBe("SUCCESS");
  await r.clock.advance(60_000);
  expect(r.wakes).toEqual([]);
  r.onCall = (_, proceed) => proceed();
  expect((await r.drained(agent, 1)).counts.handled).toBe(1);
});

test("a valid message that cannot be taken in again becomes a dead letter with the cause", async () => {
  const { r, agent, incarnation } = await subscribed({ onWake: never, journal: { itemsMax: 1 } });
  await r.deliver(agent, delivery({ incarnation }));
  expect(await r.deliver(agent, delivery({ incarnation, seq: 2 }), deadLetterTopic)).toBe("SUCCESS");
  expect(await r.deadLetters(agent)).toMatchObject([{ reason: "journal_full", eventId: "drasi:v1:parcels:2:i:0" }]);
});

test("a subscription that another replica has just made is not mistaken for none", async () => {
  const { r, agent } = await subscribed();
  await (await r.start()).subscribe("vans");
  await r.deliver(agent, delivery({ queryId: "vans", incarnation: r.incarnation() }));
  expect((await r.drained(agent, 1)).counts.handled).toBe(1);
});

test("a change from before an unsubscribe and a new subscribe wakes no one, even from the journal", async () => {
  const { r, agent, incarnation, clock, wakes } = await subscribed({ onWake: never });
  await r.emit({ added: Array.from({ length: 10 }, (_, id) => ({ id })) });
  await clock.until(async () => (await agent.status()).admitted === 10 && wakes.length > 0);
  await agent.unsubscribe("parcels");
  await agent.subscribe("parcels");
  agent.backend.crash();
  wakes.length = 0;
  const restarted = await r.start();
  expect(await r.deliver(restarted, delivery({ incarnation, seq: 9 }))).toBe("SUCCESS");
  await r.emit({ added: [{ id: "new" }] });
  expect((await r.drained(restarted, 11)).counts).toMatchObject({ discarded: 10, handled: 1 });
  expect(wakes.map(({ changes }) => changes[0].after)).toEqual([{ id: "new" }]);
});

describe("duplicates", () => {
  test("a copy wakes no one, whatever its key order, escapes or time of unpacking, and across a restart", async () => {
    const { r, agent, incarnation, wakes } = await subscribed();
    await r.deliver(agent, delivery({ incarnation, after: { a: "<", b: 2 } }));
    await r.drained(agent, 1);
    agent.backend.crash();
    const restarted = await r.start();
    await r.deliver(restarted, delivery({ incarnation, tsMs: 99, after: { b: 2, a: "<" } }).replace("<", "\\u003c"));
    expect((await r.drained(restarted, 2)).counts).toMatchObject({ handled: 1, duplicate: 1 });
    expect(wakes).toHaveLength(1);
  });

  test("a reused sequence with other rows or another source time is a new change", async () => {
    const { r, agent, incarnation } = await subscribed();
    for (const more of [{}, { after: { id: 2 } }, { sourceMs: 2 }])
      await r.deliver(agent, delivery({ incarnation, ...more }));
    expect((await r.drained(agent, 3)).counts.handled).toBe(3);
  });

  test("are remembered for the stated count and age, and no longer", async () => {
    const { r, agent, incarnation, clock } = await subscribed({ duplicates: { countMax: 2, ageMsMax: 60_000 } });
    let sent = 0;
    const isDuplicate = async (seq) => {
      const before = (await agent.status()).counts.duplicate;
      await r.deliver(agent, delivery({ incarnation, seq }));
      return (await r.drained(agent, ++sent)).counts.duplicate > before;
    };
    for (const seq of [1, 2, 3, 4]) await isDuplicate(seq);
    expect([await isDuplicate(3), await isDuplicate(1)]).toEqual([true, false]);
    await clock.advance(59_000);
    expect(await isDuplicate(4)).toBe(true);
    await clock.advance(1_000);
    expect(await isDuplicate(4)).toBe(false);
  });
});
