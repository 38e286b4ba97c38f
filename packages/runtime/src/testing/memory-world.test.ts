import { expect, test, vi } from "vitest";
import { backendSuite, mcpRoute, publishing, recorder, routeSuite } from "../backends/backend.suite.ts";
import { type MemoryBackend, manualClock, memoryWorld, seededRandom } from "./index.ts";

const open = () => memoryWorld().backend();
backendSuite(open);
routeSuite(open, (backend, request) => (backend as MemoryBackend).request(request));

const never = () => new Promise<never>(() => {});

function simulated(seed = 1) {
  const clock = manualClock(0);
  return { clock, world: memoryWorld({ clock, random: seededRandom(seed) }) };
}

test("the clock fires timers in order, those set by promise work included", async () => {
  const clock = manualClock(0);
  const fired: string[] = [];
  const at = (ms: number, name: string) => clock.setTimer(ms, () => fired.push(`${name}@${clock.now()}`));
  at(20, "b");
  at(20, "c");
  at(15, "cancelled")();
  at(31, "late");
  clock.setTimer(10, () => void Promise.resolve().then(() => at(1, "a")));
  await clock.advance(30);
  expect([fired, clock.now()]).toEqual([["a@11", "b@20", "c@20"], 30]);
  await expect(clock.until(never(), { withinMs: 50 })).rejects.toThrow("within 50 ms");
});

test("a step in the time of day moves no timer, and no process's monotonic time", async () => {
  const { clock, world } = simulated();
  const processClock = world.backend().clock;
  const fired = vi.fn();
  processClock.setTimer(100, fired);
  await clock.advance(60);
  clock.stepTimeOfDay(-3_600_000);
  await clock.advance(39);
  expect(fired).not.toHaveBeenCalled();
  await clock.advance(1);
  expect(fired).toHaveBeenCalledOnce();
  expect([processClock.now(), processClock.monotonic?.()]).toEqual([100 - 3_600_000, 100]);
});

test("ten retries end in a dead letter, at times that the seed decides", async () => {
  async function run(seed: number) {
    const { clock, world } = simulated(seed);
    const times: number[] = [];
    const inbox = recorder("t", { deadLetterTopic: "dead" }, () => (times.push(clock.now()), "retry"));
    await world
      .backend()
      .register({ subscriptions: [inbox] })
      .start();
    await world.publisher.publish("t", "m", publishing);
    await clock.until(() => world.messages("dead").length === 1);
    return times;
  }
  expect(await run(1)).toHaveLength(10);
  expect(await run(1)).toEqual(await run(1));
  expect(await run(1)).not.toEqual(await run(2));
});

test("with no dead-letter topic, a retry is never given up", async () => {
  const { clock, world } = simulated();
  const inbox = recorder("t", {}, (count) => (count < 30 ? "retry" : "accept"));
  await world
    .backend()
    .register({ subscriptions: [inbox] })
    .start();
  await world.publisher.publish("t", "m", publishing);
  await clock.advance(3_600_000);
  expect(inbox.seen).toHaveLength(30);
});

test("subscribers compete, and a crash hands on what was not acknowledged and ends all else", async () => {
  const { clock, world } = simulated();
  const [doomed, stuck, survivor] = [world.backend(), recorder("t", {}, never), recorder("t")];
  await doomed.register({ subscriptions: [stuck] }).start();
  await world
    .backend()
    .register({ subscriptions: [survivor] })
    .start();
  await world.publisher.publishAll("t", ["1", "2"], publishing);
  await clock.settle();
  expect([stuck.seen, survivor.seen]).toEqual([["1"], ["2"]]);
  const heard = vi.fn();
  doomed.clock.setTimer(5, heard);
  doomed.state.put("before", "v", undefined).then(heard, heard);
  doomed.crash();
  doomed.state.put("after", "v", undefined).then(heard, heard);
  await clock.advance(60_000);
  expect([survivor.seen, world.state.keys()]).toEqual([["2", "1"], ["before"]]);
  expect(heard).not.toHaveBeenCalled();
});

test("an interceptor can lose a reply, fail part of a bulk publish, or make a write late", async () => {
  const { clock, world } = simulated();
  const backend = world.backend();
  let late = (): unknown => undefined;
  const remove = world.intercept(async ({ key, value }, proceed) => {
    if (key === "late") return ((late = proceed), never());
    if (key === "lost") await proceed();
    if (key === "lost" || value === "bad") throw new Error("failed");
    return proceed();
  });
  await expect(backend.state.put("lost", "v", undefined)).rejects.toThrow("failed");
  await expect(clock.until(backend.state.put("late", "v", undefined))).rejects.toMatchObject({ code: "unavailable" });
  expect(await backend.publisher.publishAll("t", ["good", "bad"], publishing)).toEqual([1]);
  expect(world.state.keys()).toEqual(["lost"]);
  await late();
  remove();
  expect((await backend.state.get("late"))?.value).toBe("v");
});

test("calls go over MCP to the process that is the router, while it lives", async () => {
  const { clock, world } = simulated();
  const router = world.backend();
  await router.register({ subscriptions: [], routes: [mcpRoute(() => ({ ok: true }))] }).start();
  const call = () =>
    clock.until(world.backend().callRouter({ routerId: "a/b", tool: "t", arguments: {}, timeoutMs: 9000 }));
  expect((await call()).structuredContent).toEqual({ ok: true });
  router.crash();
  await expect(call()).rejects.toMatchObject({ code: "unreachable" });
});
