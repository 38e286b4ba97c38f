import { createAgent, GiveUp } from "@drasi-agent-router/consumer";
import { packChanges, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { BoundedLog, StorageError } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KeptRows } from "../../packages/reaction/src/rows/kept-rows.ts";
import { fuzzing } from "../support/fuzz.ts";
import { failing, inbox, queries, range, routerId, subscribed, subscriber } from "../support/rig.ts";

async function documentsOf({ state }) {
  return new Map(await Promise.all(state.keys().map(async (key) => [key, (await state.get(key)).value])));
}

async function worldWith(documents, clock = manualClock()) {
  const world = memoryWorld({ clock });
  for (const [key, text] of documents) await world.state.put(key, text, undefined);
  return world;
}

function placesIn(value) {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([name, child]) => [[value, name], ...placesIn(child)]);
}

function withValue(text, place, value, isWanted = () => true) {
  const document = JSON.parse(text);
  const places = placesIn(document).filter(([parent, name]) => isWanted(parent[name]));
  const [parent, name] = places[place % places.length];
  parent[name] = value;
  return JSON.stringify(document);
}

const place = fc.noBias(fc.nat());
const all = async (iterable) => {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
};
const keptRows = (world) => new KeptRows({ storage: world.backend(), bytesMax: 2 ** 20, isFedByDrasi: false });

/** Rules, an outbox, intents, a journal, dead letters, records and kept rows. */
async function busyStore() {
  const { r, agent } = await subscribed({ onWake: () => Promise.reject(new GiveUp("no")) });
  const row = { note: "PRIVATE" };
  await r.emit({ added: [row] });
  await r.drained(agent, 1);
  await agent.pause();
  await r.emit({ added: [row] });
  await r.clock.advance(2_000);
  r.world.intercept(failing(({ key }) => key === inbox));
  await r.emit({ added: [row] });
  await r.emit({ added: ["PRIVATE"] });
  await r.clock.advance(2_000);
  const changes = [{ after: JSON.stringify({ note: "PRIVATE".repeat(1_500) }) }];
  const json = packChanges({ queryId: "q", sequence: 1, sourceTimeMs: 1, changes });
  await keptRows(r.world).take(readPackedEvent(Buffer.from(wrapPackedEvent({ id: "1", queryId: "q", json })), "q"));
  return { documents: await documentsOf(r.world), nowMs: r.clock.now() };
}

/** Starts everything on the store, reads all that an operator can, and gives what was thrown, answered and logged. */
async function useAll(world, clock) {
  const [log, backend, said] = [recordingLogger(), world.backend(), []];
  const attempt = (work) =>
    clock.until(work).catch((error) => {
      expect(error.code, error.stack).toBeTypeOf("string");
      said.push(error.message);
    });
  const router = createRouter({ routerId, backend, queries, log });
  const agent = createAgent({ routerId, subscriber, backend: world.backend(), log, onWake() {} });
  await attempt(router.start());
  await attempt(agent.start());
  await attempt(agent.resume());
  await clock.advance(15_000);
  for (const url of ["/admin/status", "/admin/dead-letters"]) {
    said.push((await clock.until(backend.request({ method: "GET", url }))).body);
  }
  await attempt(all(agent.deadLetters()));
  await attempt(keptRows(world).read("q"));
  await attempt(agent.stop());
  await attempt(router.stop());
  return JSON.stringify([said, log.lines]);
}

test("any damaged document is named in a coded error, is not quoted, and is left as it is", async () => {
  const { documents, nowMs } = await busyStore();
  expect(documents.size).toBeGreaterThan(10);
  const damage = fc.constantFrom(
    (text, at) => text.slice(0, at % text.length),
    (text, at) => withValue(text, at, [[true]]),
    (text, at) => withValue(text, at, [[true]]),
    (text, at) => text.replace(/"format_version":\d+/, `"format_version":${at + 100}`),
  );
  const property = fc.asyncProperty(
    fc.noBias(fc.constantFrom(...documents.keys())),
    damage,
    place,
    async (key, how, at) => {
      const [text, clock] = [how(documents.get(key), at), manualClock(nowMs)];
      const world = await worldWith(new Map(documents).set(key, text), clock);
      const said = await useAll(world, clock);
      expect((await world.state.get(key)).value).toBe(text);
      expect(said).toContain(key);
      expect(said).not.toContain("PRIVATE");
    },
  );
  await fc.assert(property, fuzzing(40));
});

test("a delivery that is damaged inside an outbox gives a coded error, and is kept", async () => {
  const { documents, nowMs } = await busyStore();
  const key = [...documents.keys()].find((each) => each.includes(":outbox:"));
  const clock = manualClock(nowMs);
  const world = await worldWith(documents.set(key, documents.get(key).replace("drasi:v1:", 'PRIVATE\\"')), clock);
  const said = await useAll(world, clock);
  expect(said).toContain("A delivery in an outbox is damaged");
  expect(said).not.toContain("PRIVATE");
  expect(JSON.parse((await world.state.get(key)).value).content.items).toBe(1);
});

test("a queue with a wrong number anywhere works or gives a coded error, and never spins", async () => {
  const open = (world) =>
    new BoundedLog({ storage: world.backend(), key: "q", name: "log", bounds: { itemsMax: 8, bytesMax: 2 ** 20 } });
  const first = memoryWorld();
  for (const n of range(7)) await open(first).append(["x".repeat(n === 5 ? 300_000 : 9_000)]);
  await open(first).remove((await all(open(first).list())).slice(0, 3));
  const documents = await documentsOf(first);
  const keys = fc.constantFrom(...[...documents.keys()].filter((key) => !key.includes(":o")), "q", "q");
  const numbers = fc.noBias(fc.constantFrom(0, 1, 2, 9, 10_000, 2 ** 32, 2 ** 53 - 1, -1, 0.5));
  const property = fc.asyncProperty(keys, place, numbers, async (key, at, number) => {
    const text = withValue(documents.get(key), at, number, (value) => typeof value === "number");
    const world = await worldWith(new Map(documents).set(key, text));
    let calls = 0;
    world.intercept(failing(() => ++calls > 500));
    const log = open(world);
    const steps = [() => all(log.list()), () => log.append(["a", "b"]), async () => log.remove(await all(log.list()))];
    for (const step of steps) await step().catch((error) => expect(error).toBeInstanceOf(StorageError));
    expect(calls).toBeLessThan(500);
  });
  await fc.assert(property, fuzzing(200));
});
