import { join } from "node:path";
import { embedded, memory } from "drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { testScope } from "../support/index.ts";
import { soon, startNeighbours } from "../support/neighbours.ts";

const backends = { memory, embedded: (scope) => embedded({ path: join(scope.directory(), "drasi.db") }) };

test.for(["memory", "embedded"])("on %s, a paused agent's full journal holds back only its own inbox", async (kind) => {
  const scope = testScope();
  const { paused, neighbour, fill } = await startNeighbours(scope, backends[kind](scope));
  await fill(1_000);
  await neighbour.send(50);
  await expect.poll(() => neighbour.handled.size, soon).toBe(50);
  expect(paused.handled.size).toBe(0);

  await paused.agent.resume();
  await expect.poll(() => paused.handled.size, soon).toBe(1_000);
  expect((await paused.agent.status()).deadLetters.count).toBe(0);
});
