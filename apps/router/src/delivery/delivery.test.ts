import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { PublishError, silentLogger, sleep } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { describe, expect, test } from "vitest";
import { createRouter } from "../router.ts";
import { DeadLetterStores } from "./dead-letter-stores.ts";
import { InboxRegistry } from "./inbox-registry.ts";

const routerId = "drasi/router";
const marker = "PRIVATE-ROW";
const subscriber = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const inbox = (name) => agentInboxTopic(routerId, subscriber(name));
const queries = { q: { title: "T", description: "D" } };
const range = (count, from = 1) => Array.from({ length: count }, (_, n) => from + n);
const refuse = (call) => Promise.reject(new Error(call.value));
const hang = () => new Promise(() => {});

function event(sequence, rows = [{ note: marker }]) {
  const results = { addedResults: rows, updatedResults: [], deletedResults: [] };
  const json = JSON.stringify({ kind: "change", queryId: "q", sequence, sourceTimeMs: 1, ...results });
  return wrapPackedEvent({ id: `e${sequence}`, queryId: "q", json });
}

async function setUp({ names = ["A", "B", "C"], ...options } = {}) {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const log = recordingLogger();
  const start = async () => {
    const backend = world.backend();
    const router = createRouter({ routerId, backend, queries, log, ...options });
    await clock.until(router.start());
    const post = (body) => backend.request({ method: "POST", url: eventRoute("q"), body });
    const call = (tool, name, more) =>
      router.callTool(tool, { query_id: "q", subscriber: subscriber(name), subscription_incarnation: "1", ...more });
    return {
      backend,
      router,
      call,
      post,
      send: async (body) => JSON.parse((await clock.until(post(body))).body).status,
    };
  };
  const first = await start();
  for (const name of names) await first.call("subscribe", name, { operations: ["i"] });
  const storage = world.backend();
  const stores = new DeadLetterStores({ storage, routerId, log: silentLogger });
  return {
    ...first,
    clock,
    world,
    log,
    start,
    breakInbox: (name, fault = refuse) =>
      world.intercept((call, go) => (call.key === inbox(name) ? fault(call, go) : go())),
    got: (name) => world.messages(inbox(name)).map((text) => JSON.parse(text).data.event.seq),
    open: async () => (await new InboxRegistry({ storage, routerId }, "outboxes").list()).length,
    dead: async (name) => {
      const letters = [];
      for await (const letter of (name ? stores.of(inbox(name)) : stores.packedEvents).list()) letters.push(letter);
      return letters;
    },
  };
}

describe("isolation", () => {
  test.each([
    ["refuses", refuse, 0],
    ["hangs", hang, 2_000],
  ])(
    "an inbox that %s delays the others once at most, and gets everything in order after a crash",
    async (_, fault, delayMs) => {
      const { clock, log, send, breakInbox, got, backend, start, open } = await setUp();
      const heal = breakInbox("B", fault);
      const startedAt = clock.now();
      for (const sequence of range(100)) expect(await send(event(sequence))).toBe("SUCCESS");
      expect(clock.now() - startedAt).toBe(delayMs);
      expect([got("A"), got("B"), got("C")]).toEqual([range(100), [], range(100)]);
      await clock.advance(60_000);
      backend.crash();
      const restarted = await start();
      heal();
      await restarted.send(event(101));
      await clock.until(async () => (await open()) === 0);
      expect([got("A"), got("B")]).toEqual([range(101), range(101)]);
      expect(JSON.stringify(log.lines)).not.toContain(marker);
    },
  );

  test("three hundred hanging inboxes delay an event by two timeouts at most, and the healthy one is served", async () => {
    const { clock, world, send, got } = await setUp({ names: [...range(300).map(String), "A"] });
    world.intercept((call, go) => (call.kind === "publish" && call.key !== inbox("A") ? hang() : go()));
    const startedAt = clock.now();
    expect(await send(event(1))).toBe("SUCCESS");
    expect(clock.now() - startedAt).toBeLessThanOrEqual(4_000);
    await clock.until(() => got("A").length === 1);
  });

  test.each([1, 3, 20])("%i calls at once, and events that overlap reach each inbox in order", async (width) => {
    const names = range(30).map(String);
    const { clock, world, post, got } = await setUp({ names, outbox: { publishConcurrency: width } });
    let [calls, inFlight, most] = [0, 0, 0];
    world.intercept(async (call, go) => {
      if (call.kind !== "publish") return go();
      most = Math.max(most, ++inFlight);
      await sleep(clock, 1 + ((++calls * 7) % 50));
      inFlight--;
      return go();
    });
    for (const first of [1, 4]) await clock.until(Promise.all(range(3, first).map((each) => post(event(each)))));
    expect(most).toBe(width);
    expect(names.map(got)).toEqual(names.map(() => range(6)));
  });

  test("the healthy path touches no state, before an outage and after it", async () => {
    const { clock, world, send, breakInbox, got, open } = await setUp();
    const stateCallsFor = async (sequence) => {
      let calls = 0;
      const remove = world.intercept((call, go) => ((calls += call.kind === "publish" ? 0 : 1), go()));
      await send(event(sequence));
      remove();
      return calls;
    };
    expect(await stateCallsFor(1)).toBe(0);
    const heal = breakInbox("B");
    expect(await stateCallsFor(2)).toBeGreaterThan(0);
    heal();
    await clock.until(async () => (await open()) === 0);
    expect([await stateCallsFor(3), got("B")]).toEqual([0, [1, 2, 3]]);
  });

  test("a failing inbox is tried less and less often, however many events come", async () => {
    const { clock, send, breakInbox } = await setUp();
    let tries = 0;
    breakInbox("B", (call) => (tries++, refuse(call)));
    for (const sequence of range(300)) {
      await send(event(sequence));
      await clock.advance(1_000);
    }
    expect(tries).toSatisfy((count) => count > 20 && count < 50);
  });

  test("of a partly refused bulk call only the refused messages are sent again", async () => {
    const { clock, world, send, breakInbox, open } = await setUp();
    const heal = breakInbox("B", (call, go) => (/:i:(7|1500)"/.test(call.value) ? refuse(call) : go()));
    await send(
      event(
        1,
        range(2_500).map((id) => ({ id })),
      ),
    );
    await clock.advance(5_000);
    heal();
    await clock.until(async () => (await open()) === 0);
    const ids = world.messages(inbox("B")).map((text) => JSON.parse(text).data.event.payload.after.id);
    expect(ids.toSorted((a, b) => a - b)).toEqual(range(2_500));
  });

  test("RETRY only when the broker and the store both fail, after sitting out a short outage", async () => {
    const { clock, world, send, post, got } = await setUp();
    const outage = () =>
      world.intercept((call, go) => (call.kind !== "publish" || call.key === inbox("B") ? refuse(call) : go()));
    const heal = outage();
    const held = post(event(1));
    await clock.advance(3_000);
    heal();
    expect((await clock.until(held)).body).toContain("SUCCESS");
    expect([got("A"), got("B")]).toEqual([[1], [1]]);
    outage();
    expect(await send(event(2))).toBe("RETRY");
  });
});

describe("numbers", () => {
  /** Each as its run's place among the runs, how far that was confirmed, and its own number. */
  function numbersAt(world, name) {
    const fields = world.messages(inbox(name)).map((text) => JSON.parse(text).drasidelivery.split("-"));
    const runs = [...new Set(fields.map(([token]) => token))];
    return fields.map(([token, , confirmed, number]) => `${"abcd"[runs.indexOf(token)]} ${confirmed} ${number}`);
  }

  test("each rule counts from 1, says what was confirmed before each call, and begins again at a restart", async () => {
    const { world, send, call, backend, start } = await setUp({ names: ["A"] });
    await send(event(1, [{}, {}]));
    await call("subscribe", "B", { operations: ["i"] });
    await send(event(2));
    backend.crash();
    await (await start()).send(event(3));
    expect(numbersAt(world, "A")).toEqual(["a 0 1", "a 0 2", "a 2 3", "b 0 1"]);
    expect(numbersAt(world, "B")).toEqual(["a 0 1", "b 0 1"]);
  });

  test("a call that fails in part ends its run, and the outbox's run goes on once it is empty", async () => {
    const { clock, world, send, breakInbox, open } = await setUp({ names: ["A"] });
    await send(event(1));
    const heal = breakInbox("A", (call, go) => (call.value.includes(':2:i:1"') ? refuse(call) : go()));
    await send(event(2, [{}, {}, {}]));
    heal();
    await clock.until(async () => (await open()) === 0);
    await send(event(3));
    expect(numbersAt(world, "A")).toEqual(["a 0 1", "a 1 2", "a 1 4", "b 0 1", "b 1 2"]);
  });
});

describe("what leaves an outbox unsent", () => {
  test.each([
    [{ itemsMax: 3 }, "outbox_full"],
    [{ bytesMax: 33_000 }, "outbox_full"],
    [{ totalItemsMax: 3 }, "outboxes_full"],
    [{ totalBytesMax: 33_000 }, "outboxes_full"],
  ])("past %o it is a dead letter with its recipient and reason", async (outbox, reason) => {
    const { clock, send, breakInbox, got, dead, open } = await setUp({ outbox });
    const heal = breakInbox("B");
    for (const sequence of range(5)) expect(await send(event(sequence, [{ pad: "x".repeat(10_000) }]))).toBe("SUCCESS");
    heal();
    await clock.until(async () => (await open()) === 0);
    expect(got("B")).toEqual([1, 2, 3]);
    expect(await dead("B")).toMatchObject(
      [4, 5].map((n) => ({ recipient: inbox("B"), reason, queryId: "q", eventId: `drasi:v1:q:${n}:i:0` })),
    );
  });

  test("past its age it is a dead letter", async () => {
    const { clock, send, breakInbox, got, dead, open } = await setUp({ outbox: { ageMsMax: 100_000 } });
    const heal = breakInbox("B");
    await send(event(1));
    await clock.advance(99_000);
    await send(event(2));
    expect(await dead("B")).toEqual([]);
    await clock.advance(20_000);
    heal();
    await clock.until(async () => (await open()) === 0);
    expect([got("B"), await dead("B")]).toMatchObject([[2], [{ reason: "outbox_expired" }]]);
  });

  test("one that is too large for the broker is a dead letter, and blocks nothing", async () => {
    const { clock, send, breakInbox, got, dead, open } = await setUp();
    breakInbox("B", (call, go) =>
      call.value.length > 5_000 ? Promise.reject(new PublishError("too_large", "Too large.")) : go(),
    );
    await send(event(1, [{}, { pad: "x".repeat(5_000) }, {}]));
    await send(event(2));
    await clock.until(async () => (await open()) === 0, { withinMs: 2_000 });
    expect([got("B"), await dead("B")]).toMatchObject([
      [1, 1, 2],
      [{ reason: "too_large", eventId: "drasi:v1:q:1:i:1" }],
    ]);
  });

  test("a removed rule's deliveries are discarded and counted", async () => {
    const { clock, log, send, call, breakInbox, got, dead, open } = await setUp();
    breakInbox("B");
    for (const sequence of range(3)) await send(event(sequence));
    await call("unsubscribe", "B");
    await clock.until(async () => (await open()) === 0);
    expect([got("B"), await dead("B")]).toEqual([[], []]);
    expect(log.lines).toContainEqual(
      expect.objectContaining({ fields: expect.objectContaining({ inbox: inbox("B"), count: 3 }) }),
    );
  });
});

describe("two processes", () => {
  test("one that does not yet know a rule reads it afresh, and takes over from one killed in mid-drain", async () => {
    const { clock, send, call, backend, start, breakInbox, got, open } = await setUp({ names: [] });
    await start();
    await call("subscribe", "B", { operations: ["i"] });
    const heal = breakInbox("B");
    for (const sequence of range(20)) await send(event(sequence));
    heal();
    breakInbox("B", (made, go) => (made.backend === backend && got("B").length === 10 ? backend.crash() : go()));
    await clock.until(async () => (await open()) === 0);
    expect(got("B")).toEqual([...range(10), ...range(20)]);
  });

  test("an append that races with each step of closing is still found after a crash", async () => {
    for (let step = 0, raced = true; raced; step++) {
      const { clock, world, send, backend, start, breakInbox, got, open } = await setUp({ names: ["B"] });
      const other = await start();
      const heal = breakInbox("B");
      await send(event(1));
      heal();
      breakInbox("B", (call, go) => (call.backend === other.backend ? refuse(call) : go()));
      let calls = 0;
      raced = false;
      world.intercept(async (call, go) => {
        if (call.backend !== backend || got("B").length === 0 || calls++ !== step) return go();
        expect((await other.post(event(2))).body).toContain("SUCCESS");
        other.backend.crash();
        raced = true;
        return go();
      });
      await clock.advance(2_000);
      backend.crash();
      await start();
      await clock.until(async () => (await open()) === 0);
      expect([...new Set(got("B"))]).toEqual(raced ? [1, 2] : [1]);
      if (!raced) expect(step).toBeGreaterThan(5);
    }
  });
});

describe("the router's dead-letter topic", () => {
  const publish = (world, topic, body) => world.publisher.publish(topic, body, { timeoutMs: 1_000 });

  test.each([1, 300_000])("a refused event (%i bytes of row) is one dead letter, with its reason", async (length) => {
    const { clock, world, dead } = await setUp();
    const body = event(1, [{ pad: "x".repeat(length) }, null]);
    await publish(world, "q-results", body);
    await clock.advance(1_000);
    expect(await dead()).toMatchObject([{ queryId: "q", reason: "malformed_row" }]);
    expect((await dead())[0].original.toString()).toBe(body);
  });

  test("a valid event that the broker gave up on is routed after all", async () => {
    const { clock, world, got, dead } = await setUp();
    await publish(world, routerDeadLetterTopic(routerId), event(1));
    await clock.until(() => got("A").length === 1);
    expect(await dead()).toEqual([]);
  });

  test("one that still cannot be handed on is a dead letter after three intakes", async () => {
    const { clock, world, got, dead } = await setUp();
    world.intercept((call, go) => (call.key === inbox("B") || call.key.includes(":outbox") ? refuse(call) : go()));
    await publish(world, routerDeadLetterTopic(routerId), event(1));
    await clock.advance(60_000);
    expect([got("A"), await dead()]).toMatchObject([[1, 1, 1], [{ reason: "not_handed_on" }]]);
  });
});
