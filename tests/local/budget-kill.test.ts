import { join } from "node:path";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { spawnSource, testScope } from "../support/index.ts";

test("the budget holds across kill -9, and the rest of 10,000 rows wait", { timeout: 180_000 }, async () => {
  const scope = testScope();
  const path = join(scope.directory(), "drasi.db");
  const queries = { parcels: { title: "T", description: "D" } };
  const router = createRouter({ routerId: "local/router", backend: embedded({ path, port: 0 }), queries });
  scope.defer(() => router.stop());
  await router.start();
  const launch = (hangsAt) =>
    spawnSource(scope, "tests/support/agents/budgeted-agent.ts", { args: [path, router.url, `${hangsAt}`] });
  const wakesOf = (child) => child.lines().filter((line) => line === "wake").length;

  const first = launch(10);
  await first.waitForLine("ready");
  const results = Array.from({ length: 10_000 }, (_, id) => ({ type: "ADD", data: { id } }));
  await router.route({ query_id: "parcels", sequence: 1, timestamp: new Date().toISOString(), results });
  await first.waitFor("ten wakes", () => wakesOf(first) >= 10);
  await first.kill("SIGKILL");

  const second = launch(0);
  const status = JSON.parse(await second.waitForLine(/^\{"admitted"/, { withinMs: 150_000 }));
  expect(wakesOf(first) + wakesOf(second)).toBe(20);
  expect(status.counts.handled).toBeGreaterThan(0);
  expect(status.counts.handled).toBeLessThanOrEqual(1_900);
  expect(status.waiting + status.counts.handled + status.counts.duplicate).toBe(status.admitted);
});
