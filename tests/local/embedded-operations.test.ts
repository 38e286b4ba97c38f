import { join } from "node:path";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { silentLogger } from "@drasi-agent-router/runtime";
import { createRouter } from "drasi-agent-router/router";
import { embedded } from "drasi-agent-router/runtime";
import Database from "libsql";
import { expect, test, vi } from "vitest";
import { soon } from "../../packages/runtime/src/backends/backend.suite.ts";
import { command } from "../support/commands.ts";
import { testScope } from "../support/index.ts";
import { agent, routerId } from "../support/operated-router.ts";

/** A router on a real file and port, whose agents have subscribed and do not run. */
async function routerWith(names) {
  const scope = testScope();
  const path = join(scope.directory(), "drasi.db");
  const backend = embedded({ path, port: 0 });
  const router = createRouter({
    routerId,
    backend,
    queries: { q: { title: "T", description: "D" } },
    log: silentLogger,
  });
  await router.start();
  scope.defer(() => router.stop());
  for (const name of names) {
    const rule = { query_id: "q", subscriber: agent(name), subscription_incarnation: "1", operations: ["i"] };
    await router.callTool("subscribe", rule);
  }
  return {
    path,
    backend,
    health: async () => (await (await fetch(`${backend.url}/healthz`)).json()).status,
    run: (words) => command(words, { ROUTER_URL: backend.url }),
    send: async (rows) => {
      const addedResults = Array.from({ length: rows }, (_, id) => ({ id }));
      const head = { kind: "change", queryId: "q", sequence: 1, sourceTimeMs: 5 };
      const json = JSON.stringify({ ...head, addedResults, updatedResults: [], deletedResults: [] });
      const body = wrapPackedEvent({ id: "1", queryId: "q", json });
      return (await (await fetch(backend.url + eventRoute("q"), { method: "POST", body })).json()).status;
    },
  };
}

test("while another process is suspended in mid-write, the router answers /healthz, and routes once it goes on", async () => {
  const { path, backend, health, send } = await routerWith(["A"]);
  const publish = vi.spyOn(backend.publisher, "publishAll");
  const suspended = new Database(path);
  suspended.exec("BEGIN IMMEDIATE");
  const sent = send(1);
  await expect.poll(() => publish.mock.calls.length, soon).toBe(1);
  expect(await health()).toBe("alive");
  expect(publish.mock.settledResults).toMatchObject([{ type: "incomplete" }]);
  suspended.exec("ROLLBACK");
  expect(await sent).toBe("SUCCESS");
  expect((await backend.topics.summarize(agentInboxTopic(routerId, agent("A")))).count).toBe(1);
});

test("the router answers /healthz all the way through 100,000 rows to 5 agents", { timeout: 180_000 }, async () => {
  const { path, health, send } = await routerWith(["A", "B", "C", "D", "E"]);
  const published = new Database(path).prepare("SELECT coalesce(max(id), 0) FROM messages").pluck();
  let outcome;
  void send(100_000).then((status) => (outcome = status));
  const counts = [0];
  while (outcome === undefined) {
    expect(await health()).toBe("alive");
    counts.push(published.all()[0]);
  }
  expect([outcome, published.all()[0]]).toEqual(["SUCCESS", 500_000]);
  expect(Math.max(...counts.slice(1).map((count, at) => count - counts[at]))).toBeLessThan(50_000);
});

test("30,000 unread deliveries show as the agent's backlog, and go when it is retired", {
  timeout: 60_000,
}, async () => {
  const { run, send } = await routerWith(["Gone", "Other"]);
  const backlogs = async () =>
    (await run("status --json")).json().inboxes.map(({ agent, backlog, unread }) => [agent, backlog, unread]);
  expect(await send(30_000)).toBe("SUCCESS");
  expect(await backlogs()).toEqual([
    ["apps/depot/Gone", 30_000, 30_000],
    ["apps/depot/Other", 30_000, 30_000],
  ]);
  await expect.poll(async () => (await run("status --agent Gone")).code, { ...soon, interval: 500 }).toBe(5);
  for (const words of ["retire Gone --dry-run", "retire Gone"]) {
    expect((await run(words)).stdout).toContain("the 30000 deliveries that it had not read");
  }
  expect(await backlogs()).toEqual([
    ["apps/depot/Gone", 0, 0],
    ["apps/depot/Other", 30_000, 30_000],
  ]);
  expect((await run("status --agent Gone")).code).toBe(0);
});
