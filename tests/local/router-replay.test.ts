import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { added, mockDrasiServer } from "../support/drasi-server.ts";
import { eventually, testScope } from "../support/index.ts";
import { operated } from "../support/operated-router.ts";

const queries = { q: { title: "T", description: "D" } };
const noReplay = "Drasi Server did not replay the time when no stream was open.";
const isPosition = (key) => key.startsWith("drasi-agent-router:attach:");

/** A server and a store that outlive each router. The server's clock is the router's, plus `skew.ms`. */
async function scene(serverOptions = {}) {
  const [scope, clock, skew] = [testScope(), manualClock(), { ms: 0 }];
  const world = memoryWorld({ clock });
  const server = await mockDrasiServer(scope, { replays: true, ...serverOptions });
  server.now = () => clock.now() + skew.ms;
  const routers = [];
  const logged = (text) => routers.flatMap(({ log }) => log.lines).filter(({ message }) => message.includes(text));
  const gaps = () => logged("A gap").map(({ fields }) => fields.cause);
  const ids = () => routers[0].received("A").map(({ data }) => data.event.payload.after.id);
  const emit = (sequence, id = sequence) => server.emit(sequence, added(`{"id":${id}}`));
  async function launch(drasiServer = server.url) {
    const rig = await operated({ clock, world, queries, drasiServer });
    scope.defer(() => rig.router.stop());
    routers.push(rig);
    await rig.subscribe("A");
    return rig;
  }
  async function attachedBy(step) {
    const before = logged("Attached").length;
    const result = await step();
    await eventually(() => logged("Attached").length > before);
    return result;
  }
  return {
    clock,
    world,
    server,
    skew,
    logged,
    gaps,
    emit,
    launch,
    start: (drasiServer?) => attachedBy(() => launch(drasiServer)),
    expectIds: (expected) => expect.poll(ids, { timeout: 10_000 }).toEqual(expected),
    outage: async (meanwhile = () => {}) => {
      const before = logged("Detached").length;
      server.hangUp();
      await eventually(() => logged("Detached").length > before);
      await clock.advance(1);
      meanwhile();
      // Longer than the wait to attach again, and shorter than the wait for a replay.
      await attachedBy(() => clock.advance(1_999));
    },
  };
}

test.each([0, 3_600_000, -3_600_000])(
  "a first attach skips what predates it, with the server's clock %i ms ahead",
  async (ms) => {
    const { clock, skew, emit, start, expectIds, gaps } = await scene();
    skew.ms = ms;
    for (const sequence of [1, 2]) emit(sequence);
    await clock.advance(1_000);
    await start();
    emit(3);
    await expectIds([3]);
    await clock.advance(5_000);
    expect(gaps()).toEqual([]);
  },
);

test("the replay fills an outage and a restart, with no copy and no gap", async () => {
  const { clock, emit, start, outage, expectIds, gaps } = await scene();
  const first = await start();
  // These share one millisecond with the next, so their time alone cannot tell them apart.
  for (const sequence of [1, 2]) emit(sequence);
  await expectIds([1, 2]);
  await first.router.stop();
  emit(3);
  await start();
  await expectIds([1, 2, 3]);
  await outage(() => emit(4));
  await expectIds([1, 2, 3, 4]);
  await clock.advance(5_000);
  expect(gaps()).toEqual([]);
});

test("a router that stopped before any result still gets what came since its first attach, and no more", async () => {
  const { clock, server, emit, start, expectIds, gaps } = await scene();
  for (const sequence of [1, 2]) emit(sequence);
  await clock.advance(1);
  const { onAttach } = server;
  server.onAttach = (response) => response.write(server.history[0]);
  await (await start()).router.stop();
  server.onAttach = onAttach;
  emit(3);
  await clock.advance(60_000);
  await start();
  await expectIds([3]);
  expect(gaps()).toEqual([]);
});

test.each([1, 3])("a restarted engine's results all go out, after a gap for the old one's last (%i)", async (count) => {
  const { server, emit, start, outage, expectIds, gaps } = await scene();
  const old = [1, 2, 3].slice(0, count);
  await start();
  for (const sequence of old) emit(sequence);
  await expectIds(old);
  await outage(() => {
    server.history = [];
    for (const sequence of [1, 2]) emit(sequence, sequence + 10);
  });
  await expectIds([...old, 11, 12]);
  await outage(() => emit(3, 13));
  await expectIds([...old, 11, 12, 13]);
  expect(gaps()).toEqual([`Sequence 1 came after ${count}.`]);
});

test("a server's clock that is set back neither loses a result nor repeats one", async () => {
  const { clock, skew, emit, start, outage, expectIds, gaps } = await scene();
  await start();
  await clock.advance(10_000);
  emit(1);
  skew.ms = -60_000;
  emit(2);
  await expectIds([1, 2]);
  await outage(() => emit(3));
  await expectIds([1, 2, 3]);
  expect(gaps()).toEqual([]);
});

test("with a server that does not replay, an outage is a gap unless the next result follows the last", async () => {
  const { clock, emit, start, outage, expectIds, gaps } = await scene({ replays: false });
  const first = await start();
  emit(41);
  await expectIds([41]);
  await outage();
  emit(42);
  await expectIds([41, 42]);
  await outage(() => emit(43));
  emit(44);
  await expectIds([41, 42, 44]);
  expect(gaps()).toEqual(["Sequence 44 came after 42."]);
  await first.router.stop();
  emit(45);
  await start();
  await clock.advance(2_000);
  expect(gaps()).toEqual(["Sequence 44 came after 42.", noReplay]);
  emit(46);
  await expectIds([41, 42, 44, 46]);
  expect(gaps()).toHaveLength(2);
});

test("a refused result is one dead letter, however often it is replayed", async () => {
  const { server, emit, start, outage, expectIds, logged, gaps } = await scene();
  await start();
  server.emit(1, added("7"));
  await eventually(() => logged("Dropped").length === 1);
  await outage(() => emit(2));
  await expectIds([2]);
  expect([logged("Dropped").length, gaps()]).toEqual([1, []]);
});

test("a result that was still held at a stop comes with the next replay", async () => {
  const { clock, world, emit, start, expectIds, logged, gaps } = await scene();
  const first = await start();
  let isDown = true;
  world.intercept((call, proceed) => (isDown && !isPosition(call.key) ? Promise.reject(new Error("down")) : proceed()));
  emit(1);
  await eventually(() => logged("Holding").length > 0 || clock.advance(100).then(() => false));
  await clock.until(first.router.stop());
  isDown = false;
  await start();
  await expectIds([1]);
  expect(gaps()).toEqual([]);
});

test("the position is written once a second, not once a result, and again after a failure", async () => {
  const { clock, world, emit, start, expectIds, logged } = await scene();
  await start();
  await clock.settle();
  const key = world.state.keys().find(isPosition);
  const stored = async () => JSON.parse((await world.state.get(key)).value);
  const all = Array.from({ length: 50 }, (_, index) => index + 1);
  for (const sequence of all) emit(sequence);
  await expectIds(all);
  let isDown = true;
  world.intercept((call, proceed) => (isDown && call.key === key ? Promise.reject(new Error("down")) : proceed()));
  await clock.advance(1_000);
  expect(logged("Could not store")).toHaveLength(1);
  isDown = false;
  await clock.advance(1_000);
  expect(await stored()).toMatchObject({ revision: 2, content: { position: { sequence: "50" } } });
});

test("a position that cannot be read is left as it is, and its query is not attached", async () => {
  const { clock, world, server, start, launch, logged } = await scene();
  await (await start()).router.stop();
  const key = world.state.keys().find(isPosition);
  await world.state.put(key, '{"format_version":99}', (await world.state.get(key)).version);
  const { get } = await launch();
  await clock.advance(60_000);
  expect(logged("Could not read a query's position")[0].fields.cause).toContain("format_version 99");
  expect(await get("/metrics")).toContain('drasi_attach_connected{query="q"} 0');
  expect([server.attempts, (await world.state.get(key)).value]).toEqual([1, '{"format_version":99}']);
});

test("another instance is reached by its URL, and has a position of its own", async () => {
  const { clock, server, emit, start, expectIds } = await scene({ path: "/api/v1/instances/north" });
  const other = await mockDrasiServer(testScope());
  other.now = server.now;
  await (await start(other.url)).router.stop();
  emit(1);
  await clock.advance(1);
  await start(`${server.url}/api/v1/instances/north/`);
  emit(2);
  await expectIds([2]);
});
