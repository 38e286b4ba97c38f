import { expect, test } from "vitest";
import { packedEvent, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, testScope } from "../support/index.ts";

test("a handler that blocks past the default lease is counted, named and ended", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const [drasi] = await Promise.all([startDrasi(scope, broker), startRouter(scope, { broker })]);
  const agent = await startAgent(scope, { broker, subscriptions: { "idle-vans": {} }, retry: { attemptsMax: 2 } });
  await drasi.publish(packedEvent(1, [{ blockMs: 11_000 }], "idle-vans"));
  const lines = (text) => agent.process.lines().filter((line) => line.includes(text));
  await eventually(() => lines("Made a dead letter").length > 0, { withinMs: 90_000 });
  expect(lines("attempt ").filter((line) => line.startsWith("attempt"))).toEqual(["attempt 1", "attempt 2"]);
  expect(lines("The event loop was blocked")).toHaveLength(2);
  expect(JSON.parse(lines("Made a dead letter")[0])).toMatchObject({ queryId: "idle-vans", reason: "blocked" });
  await drasi.publish(packedEvent(2, [{ id: 2 }], "idle-vans"));
  await eventually(async () => (await agent.status()).counts.handled === 1, { withinMs: 90_000 });
});
