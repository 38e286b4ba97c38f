import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, test } from "vitest";
import { packedEvent, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, suiteScope } from "../support/index.ts";
import { range } from "../support/rig.ts";

const scope = suiteScope();
/** By default Redis offers an unacknowledged message again once it is 60 s old, and looks every 15 s. */
const pastRedelivery = { withinMs: 160_000 };
let broker;
let drasi;
let sequence = 0;

beforeAll(async () => {
  broker = await startRedis(scope);
  [drasi] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
});

/** Two replicas of one agent, each with its sidecar. */
async function replicas(name, queryId, { subscription = {}, pacing = {} } = {}) {
  const trace = join(scope.directory(), "trace");
  writeFileSync(trace, "");
  const options = {
    broker,
    name,
    trace,
    subscriptions: { [queryId]: subscription },
    pacing: { batchSize: 1, ...pacing },
  };
  const both = [await startAgent(scope, options), await startAgent(scope, options)];
  return {
    both,
    /** The one that took this step comes first. */
    holderFirst: ({ pid }) => (both[0].process.pid === pid ? both : both.toReversed()),
    steps: () =>
      readFileSync(trace, "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    publish: (rows) => drasi.publish(packedEvent(++sequence, rows, queryId)),
  };
}

const statusOnce = (replica, holds, options) =>
  eventually(async () => {
    const status = await replica.status();
    return holds(status) && status;
  }, options);

test.concurrent("a 75-second handler runs once", async ({ expect }) => {
  const { both, steps, publish } = await replicas("Slow", "idle-vans");
  const [first, second] = both;
  await publish([{ workMs: 75_000 }]);
  await eventually(() => steps().some(({ step }) => step === "ended"), pastRedelivery);
  const status = await statusOnce(second, ({ waiting }) => waiting === 0);
  expect(status).toMatchObject({ admitted: 1, counts: { handled: 1 } });
  expect(steps().map(({ step }) => step)).toEqual(["began", "ended"]);
  expect((await broker.command("XPENDING", first.inbox, "checkout-sre"))[0]).toBe(0);
});

/** Replicas that see only their own test's rows. A round changes each of three keys once. */
async function keyedReplicas(name) {
  const made = await replicas(name, "late-parcels", { subscription: { key: ["id"], where: `after.to == "${name}"` } });
  return {
    ...made,
    round: (n, workMs = 50) => made.publish(range(3).map((id) => ({ to: name, id, n, workMs }))),
    began: (round) => eventually(() => made.steps().find(({ n }) => n === round), pastRedelivery),
  };
}

test.concurrent("two live replicas never run one key at once, through a rollout", async ({ expect }) => {
  const { holderFirst, steps, round, began } = await keyedReplicas("Rolled");
  await round(0, 3_000);
  const [first, second] = holderFirst(await began(0));
  const { pid } = first.process;
  for (const n of range(9, 1)) await round(n);
  await first.process.kill("SIGTERM");
  await first.launch();
  await statusOnce(second, ({ counts }) => counts.handled === 30, pastRedelivery);
  for (const key of range(3)) {
    const ofKey = steps().filter(({ id }) => id === key);
    expect(ofKey.map(({ step }) => step)).toEqual(range(10).flatMap(() => ["began", "ended"]));
    expect([ofKey[0].pid === pid, ofKey.at(-1).pid === pid]).toEqual([true, false]);
  }
});

test.concurrent("nothing is lost when the holder is killed in mid-wake", async ({ expect }) => {
  const { holderFirst, steps, round, began } = await keyedReplicas("Killed");
  await round(0, 3_000);
  const [first, second] = holderFirst(await began(0));
  await Promise.all([first.process.kill("SIGKILL"), round(1)]);
  // Its sidecar goes on taking deliveries for a while before it dies too.
  for (const n of range(4, 2)) await round(n);
  await first.sidecar.kill();
  for (const n of range(4, 6)) await round(n);
  const status = await statusOnce(second, ({ counts }) => counts.handled === 30, pastRedelivery);
  expect(status.deadLetters.count).toBe(0);
  const ended = steps().flatMap(({ id, n, step }) => (step === "ended" ? `${id}/${n}` : []));
  expect(new Set(ended)).toEqual(new Set(range(10).flatMap((n) => range(3).map((id) => `${id}/${n}`))));
});

test.concurrent("two replicas share one budget", async ({ expect }) => {
  const { holderFirst, steps, publish } = await replicas("Thrifty", "late-by-depot", {
    subscription: { where: "after.n >= 0" },
    pacing: { wakesMax: 5 },
  });
  await publish(range(3).map((n) => ({ n })));
  const [first, second] = holderFirst(await eventually(() => steps()[0]));
  expect(await statusOnce(second, ({ counts }) => counts.handled === 3)).toMatchObject({ wakesLeft: 2 });
  await Promise.all([first.process.kill("SIGKILL"), first.sidecar.kill()]);
  await publish(range(6, 3).map((n) => ({ n })));
  await statusOnce(second, ({ admitted, counts }) => admitted === 9 && counts.handled >= 5, pastRedelivery);
  // Once this one is filtered, the holder has looked at the rest again.
  await publish([{ n: -1 }]);
  const status = await statusOnce(second, ({ counts }) => counts.filtered === 1);
  expect(status).toMatchObject({ wakesLeft: 0, running: 0, waiting: 4, counts: { handled: 5 } });
  const [a, b, either] = [first.process.pid, second.process.pid, expect.any(Number)];
  expect(steps().flatMap(({ step, pid }) => (step === "began" ? pid : []))).toEqual([a, either, either, b, b]);
});
