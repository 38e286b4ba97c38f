import { createAgent } from "drasi-agent-router/consumer";
import { dapr } from "drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { agentSidecarOptions, packedEvent, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { freePort, startRedis, startSidecar, testScope } from "../support/index.ts";
import { runTrimJob } from "../support/trim.ts";

test("the job deletes only what every group has acknowledged", async () => {
  const redis = await startRedis(testScope());
  // As text, 9-10 would sort before 9-2, and 10-0 before both.
  const ids = ["9-1", "9-2", "9-10", "10-0", "11-0"];
  const all = [5, ...ids];
  // For each group: how many it has read, and which of those it has acknowledged.
  const streams = {
    "drasi-ai1-never read": [],
    "drasi-ai1-just-subscribed": [all, [0]],
    "drasi-ai1-one-pending": [[5, "9-1", "9-10", "10-0", "11-0"]],
    "drasi-ai1-slower-group": [all, [3, "9-1", "9-2", "9-10"], [4, "9-1", "9-2", "9-10", "10-0"]],
    "drasi-ai1-two-pending": [
      [5, "9-1", "9-2"],
      [5, "9-1"],
      [5, "9-1", "9-2", "9-10"],
    ],
    "drasi-ad1-finished": [all, all],
    "late-parcels-results": [all],
  };
  for (const [stream, groups] of Object.entries(streams)) {
    for (const id of ids) await redis.command("XADD", stream, id, "data", id);
    for (const [index, [read, ...acknowledged]] of groups.entries()) {
      await redis.command("XGROUP", "CREATE", stream, `g${index}`, "0");
      if (read > 0)
        await redis.command("XREADGROUP", "GROUP", `g${index}`, "c", "COUNT", `${read}`, "STREAMS", stream, ">");
      for (const id of acknowledged) await redis.command("XACK", stream, `g${index}`, id);
    }
  }
  await redis.command("SET", "drasi-ai1-not-a-stream", "kept");
  expect(await runTrimJob(testScope(), redis)).toEqual({ code: 0, output: "Deleted 10 acknowledged messages.\n" });
  const left = await Promise.all(Object.keys(streams).map((stream) => redis.messages(stream)));
  expect(left).toEqual([ids, ids, ids.slice(1), ids.slice(3), ids.slice(1), [], ids]);
});

test("the job takes its password from the environment, and fails if Redis refuses it", async () => {
  const redis = await startRedis(testScope());
  await redis.command("XADD", "drasi-ai1-a", "*", "data", "1");
  await redis.command("XGROUP", "CREATE", "drasi-ai1-a", "g", "$");
  await redis.command("CONFIG", "SET", "requirepass", "secret");
  expect(await runTrimJob(testScope(), redis)).toEqual({ code: 1, output: expect.stringContaining("NOAUTH") });
  expect((await runTrimJob(testScope(), redis, { REDISCLI_AUTH: "secret" })).output).toContain("Deleted 1 ");
});

/** Reading the whole burst takes minutes. */
const readCount = Number(process.env.BURST_READ ?? 20_000);

test("a burst of 150,000 waits whole for its agent, and none is lost while the job runs beside it", {
  timeout: 600_000,
}, async () => {
  const [scope, count] = [testScope(), 150_000];
  const [broker, port] = [await startRedis(scope, { persistent: true }), await freePort()];
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
  const [drasi, , sidecar] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, { broker }),
    startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port }),
  ]);
  const [handled, gaps] = [new Set(), []];
  function agentThatCounts() {
    const agent = createAgent({
      routerId,
      subscriber,
      backend: dapr({ pubsubName: "agent-pubsub", stateStoreName: "state", port, daprPort: sidecar.httpPort, env: {} }),
      subscriptions: { "late-parcels": {} },
      pacing: { batchSize: 1_000, wakesMax: 1_000_000 },
      onWake: ({ changes }) => changes.forEach(({ after }) => handled.add(after.parcelId)),
      onGap: (gap) => void gaps.push(gap),
    });
    scope.defer(() => agent.stop());
    return agent;
  }
  const first = agentThatCounts();
  await first.start();
  await sidecar.ready();
  await first.stop();

  const rows = Array.from({ length: count }, (_, parcelId) => ({ parcelId }));
  await drasi.publish(packedEvent(1, rows));
  const length = () => broker.command("XLEN", first.inbox);
  await expect.poll(() => broker.acknowledged("late-parcels-results"), { timeout: 200_000, interval: 250 }).toBe(1);
  await expect.poll(length, { timeout: 100_000, interval: 250 }).toBeGreaterThanOrEqual(count);
  expect((await runTrimJob(scope, broker)).output).toContain("Deleted 0 ");

  const second = agentThatCounts();
  await second.start();
  const trim = async () => expect((await runTrimJob(scope, broker)).code).toBe(0);
  const handledAfterTrim = () => trim().then(() => handled.size);
  await expect.poll(handledAfterTrim, { timeout: 400_000, interval: 1_000 }).toBeGreaterThanOrEqual(readCount);
  await second.stop();
  await trim();
  const { admitted, deadLetters } = await second.status();
  // What the agent has not taken is still in its inbox, and most of what it has taken is gone from there.
  expect(await length()).toBeGreaterThanOrEqual(count - admitted);
  expect(await length()).toBeLessThan(count - admitted / 2);
  expect([gaps, deadLetters.count]).toEqual([[], 0]);
});
