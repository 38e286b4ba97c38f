import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import type { Disposition } from "../../ports/messaging.ts";
import { type ManualClock, manualClock } from "../../testing/manual-clock.ts";
import { gate, recorder } from "../backend.suite.ts";
import { numbered } from "../own-broker.suite.ts";
import { EmbeddedBroker } from "./broker.ts";
import { Connection } from "./connection.ts";
import { DatabaseFile } from "./database.ts";

const hourMs = 3_600_000;
const never = () => new Promise<never>(() => {});

/** Each `process()` has its own connection to one file, and they share a clock unless given another. */
function machine() {
  const directory = mkdtempSync(join(tmpdir(), "drasi-broker-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const clock = manualClock();
  async function process(ownClock: ManualClock = clock) {
    const file = new DatabaseFile(join(directory, "drasi.db"));
    await file.use(() => {});
    onTestFinished(() => file.close());
    const broker = new EmbeddedBroker(file, ownClock);
    function read(topic: string, decide?: (count: number) => Disposition | Promise<Disposition>) {
      const subscription = recorder(topic, {}, decide);
      broker.consume({ subscription, isOpen: () => true, deliver: (body) => subscription.handle({ body }) });
      return subscription.seen;
    }
    return { broker, read };
  }
  return { clock, process };
}

test("after the clock steps back an hour, a retry is still delivered", async () => {
  const { clock, process } = machine();
  const { broker, read } = await process();
  const seen = read("t", (count) => (count === 1 ? "retry" : "accept"));
  await broker.publish("t", "m");
  await clock.until(() => seen.length === 1);
  await clock.advance(1);
  clock.stepTimeOfDay(-hourMs);
  await clock.until(() => seen.length === 2, { withinMs: 1_000 });
  expect(seen).toEqual(["m", "m"]);
});

test("after the clock steps back an hour, a stalled process's lease still lapses, and its messages come first", async () => {
  const { clock, process } = machine();
  // Its clock is never advanced, so it renews nothing.
  const dead = await process(manualClock());
  const held = dead.read("t", never);
  await dead.broker.publish("t", "held");
  await clock.settle();
  await clock.settle();
  expect(held).toEqual(["held"]);
  clock.stepTimeOfDay(-hourMs);
  const { broker, read } = await process();
  await broker.publish("t", "new");
  const seen = read("t");
  await clock.advance(4_900);
  expect(seen).toEqual([]);
  await clock.until(() => seen.length === 2, { withinMs: 500 });
  expect(seen).toEqual(["held", "new"]);
});

test("after the clock steps back an hour, a live process keeps its lease", async () => {
  const { clock, process } = machine();
  const owner = await process();
  const held = owner.read("t", never);
  await owner.broker.publish("t", "m");
  await clock.until(() => held.length === 1);
  const other = (await process()).read("t");
  clock.stepTimeOfDay(-hourMs);
  await clock.advance(20_000);
  expect([held, other]).toEqual([["m"], []]);
});

test("another process's message costs the same with 4,000 idle readers as with one", async () => {
  async function costWith(readers: number) {
    const { clock, process } = machine();
    const [agents, router] = [await process(), await process()];
    const [seen] = numbered(readers).map((topic) => agents.read(topic));
    await clock.advance(100);
    const timers = clock.timerCount();
    const uses = vi.spyOn(DatabaseFile.prototype, "use");
    await router.broker.publish("0", "m");
    await clock.advance(1_000);
    const cost = { seen, timers, uses: uses.mock.calls.length };
    uses.mockRestore();
    return cost;
  }
  expect(await costWith(4_000)).toEqual({ ...(await costWith(1)), seen: ["m"] });
});

test("a backlog of 20,000 arrives in order, in under 200 writes", async () => {
  const { clock, process } = machine();
  const { broker, read } = await process();
  await broker.publishAll("t", numbered(20_000));
  const writes = vi.spyOn(Connection.prototype, "run");
  onTestFinished(() => writes.mockRestore());
  const seen = read("t");
  await clock.until(() => seen.length >= 20_000);
  expect(seen).toEqual(numbered(20_000));
  expect(writes.mock.calls.length).toBeLessThan(200);
});

test.each([
  { bytes: 10, inFlightMax: 512 },
  { bytes: 16 * 1024, inFlightMax: 64 },
  { bytes: 256 * 1024, inFlightMax: 16 },
])("of a backlog of $bytes-byte messages, at most $inFlightMax are in flight", async ({ bytes, inFlightMax }) => {
  const { clock, process } = machine();
  const { broker, read } = await process();
  await broker.publishAll("t", [...numbered(1_000), ...Array(inFlightMax + 5).fill("x".repeat(bytes))]);
  const handling = gate();
  const seen = read("t", (count) => (count <= 1_000 ? "accept" : handling.opened.then(() => "accept")));
  await clock.advance(2_000);
  expect(seen).toHaveLength(1_000 + inFlightMax);
  handling.open();
  await clock.until(() => seen.length === 1_000 + inFlightMax + 5);
});
