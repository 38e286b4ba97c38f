import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { silentLogger } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { createRouter } from "../router.ts";
import { ruleLimits } from "./rule.ts";
import { RuleBook } from "./rule-book.ts";

const routerId = "ns/router";
const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
// Stored formats are kept for ever, so the keys are written out.
const prefix = "drasi-agent-router:rules:c29f46c7a07d736c0d5e061abcaf76c8";
const [recordKey, bucketOfA] = [`${prefix}:changes`, `${prefix}:625`];
const failing = (isHit) => (call, proceed) => (isHit(call) ? Promise.reject(new Error("down")) : proceed());
const isRecordPut = (call) => call.kind === "put" && call.key === recordKey;

async function setUp() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  let sequence = 0;
  async function start() {
    const backend = world.backend();
    const queries = { q: { title: "T", description: "D" } };
    const router = createRouter({ routerId, backend, queries, replicas: true });
    await router.start();
    const target = (name) => ({ query_id: "q", subscriber: agent(name), subscription_incarnation: "1" });
    return {
      backend,
      router,
      subscribe: (name) => router.callTool("subscribe", { ...target(name), operations: ["i"] }),
      unsubscribe: (name) => router.callTool("unsubscribe", target(name)),
      list: () => backend.request({ method: "GET", url: "/admin/rules" }),
      async send() {
        const rows = { addedResults: [{}], updatedResults: [], deletedResults: [] };
        const json = JSON.stringify({ kind: "change", queryId: "q", sequence: ++sequence, sourceTimeMs: 1, ...rows });
        const body = wrapPackedEvent({ id: `e${sequence}`, queryId: "q", json });
        return JSON.parse((await backend.request({ method: "POST", url: eventRoute("q"), body })).body).status;
      },
    };
  }
  const got = (name) =>
    world.messages(agentInboxTopic(routerId, agent(name))).map((text) => JSON.parse(text).data.event.seq);
  return { clock, world, start, got, one: await start(), two: await start() };
}

test("a confirmed change holds at once at the other replica, which reloads that bucket alone", async () => {
  const { world, one, two, got } = await setUp();
  const reads = [];
  world.intercept((call, proceed) => {
    if (call.backend === two.backend && call.key.startsWith(prefix)) reads.push(call.key);
    return proceed();
  });
  await one.subscribe("A");
  await two.send();
  await two.send();
  expect(reads).toEqual([recordKey, bucketOfA, recordKey]);
  expect(JSON.parse((await world.state.get(recordKey)).value)).toMatchObject({
    format_version: 1,
    content: { fences: [...Array(625).fill(0), 1] },
  });
  await one.unsubscribe("A");
  await two.send();
  expect(got("A")).toEqual([1, 2]);
  await one.subscribe("B");
  expect(JSON.parse((await two.list()).body).rules.map((rule) => rule.subscriber.agent_name)).toEqual(["B"]);
});

test("an event does not share a read that began before it came", async () => {
  const { clock, world, one, two, got } = await setUp();
  world.intercept(async (call, proceed) => {
    const result = await proceed();
    if (call.backend === two.backend && call.kind === "get") await new Promise((done) => clock.setTimer(100, done));
    return result;
  });
  const early = two.send();
  await clock.settle();
  await one.subscribe("A");
  await clock.until(Promise.all([early, two.send()]));
  expect(got("A")).toEqual([2]);
});

test.each([recordKey, bucketOfA])("events wait in order while %s cannot be read", async (key) => {
  const { clock, world, one, two, got } = await setUp();
  await one.subscribe("A");
  const heal = world.intercept(failing((call) => call.key === key));
  const sent = [];
  for (let count = 0; count < 9; count++) {
    sent.push(two.send());
    await clock.advance(900);
  }
  expect([got("A"), (await two.list()).status]).toEqual([[], 503]);
  heal();
  expect(await clock.until(Promise.all(sent))).toEqual(Array(9).fill("SUCCESS"));
  expect(got("A")).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test.each([
  ["fails", () => Promise.reject(new Error("down"))],
  ["hangs", () => new Promise(() => {})],
])("when the store %s, an event gets RETRY after 10 s", async (_, fault) => {
  const { clock, world, two } = await setUp();
  const heal = world.intercept(fault);
  const startMs = clock.now();
  expect([await clock.until(two.send()), clock.now() - startMs]).toEqual(["RETRY", 10_000]);
  heal();
  expect(await clock.until(two.send())).toBe("SUCCESS");
});

test("a change that is not recorded is not confirmed, and is recorded once the store is back", async () => {
  const { clock, world, one, two, got } = await setUp();
  const heal = world.intercept(failing(isRecordPut));
  expect((await one.subscribe("A")).content[0].text).toContain("state_unavailable");
  heal();
  await clock.advance(200);
  await two.send();
  expect(got("A")).toEqual([1]);
});

test.each([
  ["a retry that changes nothing", ({ three }) => three.subscribe("A")],
  ["the start of any replica", ({ start }) => start()],
  ["64 s", ({ clock }) => clock.advance(64_000)],
])("the change of a replica that died between its writes is known to all after %s", async (_, next) => {
  const { clock, world, start, one, two, got } = await setUp();
  const three = await start();
  const heal = world.intercept((call, proceed) => (isRecordPut(call) ? new Promise(() => {}) : proceed()));
  void one.subscribe("A");
  await clock.settle();
  one.backend.crash();
  heal();
  await two.send();
  await next({ clock, start, three });
  await two.send();
  expect(got("A")).toEqual([2]);
});

test("a replica honours a change made to a bucket that it had just loaded while starting", async () => {
  const { world, start, one, got } = await setUp();
  const heal = world.intercept(async (call, proceed) => {
    const result = await proceed();
    if (call.key !== bucketOfA) return result;
    heal();
    await one.subscribe("A");
    return result;
  });
  await (await start()).send();
  expect(got("A")).toEqual([1]);
});

test("replicas that stop leave no timer", async () => {
  const { clock, one, two } = await setUp();
  await two.send();
  await clock.until(Promise.all([one.router.stop(), two.router.stop()]));
  expect(clock.timerCount()).toBe(0);
});

test("the limit on all rules, and a fresh read, count another replica's rules", async () => {
  const world = memoryWorld({ clock: manualClock() });
  const [one, two, three] = [1, 2, 3].map(() => {
    const options = { routerId, storage: world.backend(), log: silentLogger, replicas: true };
    return new RuleBook(options, { ...ruleLimits, rulesMax: 1 });
  });
  for (const book of [one, two, three]) await book.open();
  const rule = (name) => ({ queryId: "q", subscriber: agent(name), operations: "i", incarnation: "1" });
  await one.put(rule("A"));
  await expect(two.put(rule("B"))).rejects.toThrow(/limit of 1 rules/);
  expect(await three.fresh(agent("A"))).toEqual([rule("A")]);
  world.intercept(failing(() => true));
  await expect(three.fresh(agent("A"))).rejects.toMatchObject({ code: "unavailable" });
});
