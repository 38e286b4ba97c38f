import { createRequire } from "node:module";
import { beforeAll, expect, test, vi } from "vitest";
import { Child, spawnSource, suiteScope, testScope } from "../support/index.ts";
import { operated } from "../support/operated-router.ts";

const engineName = "@drasi/lib-linux-x64-gnu";
const suite = suiteScope();
let folder;

// It is no dependency of ours, since it installs only on x64 Linux.
beforeAll(async () => {
  folder = suite.directory();
  const args = ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", `${engineName}@0.2.2`];
  const npm = new Child(suite, "npm", { args });
  if ((await npm.exited).code !== 0) throw new Error(`Could not install Drasi's engine.\n${npm.output}`);
  vi.stubEnv("RUST_LOG", "error");
});

test("the example's Cypher query wakes its agent as a parcel enters, changes in and leaves the result", async () => {
  const child = spawnSource(testScope(), "examples/embedded-engine.ts", { cwd: folder, env: { NO_COLOR: "1" } });
  await child.waitForLine("-> undefined");
  expect(await child.kill("SIGINT")).toEqual({ code: 0, signal: null });
  const row = (minutes) => `{ minutesLate: ${minutes}, parcelId: 9007199254740993n }`;
  expect(child.lines().filter((line) => line.startsWith("Woken"))).toEqual([
    `Woken: undefined -> ${row(45)}`,
    `Woken: ${row(45)} -> ${row(60)}`,
    `Woken: ${row(60)} -> undefined`,
  ]);
});

test("the engine's aggregates are routed, and changes that miss the query skip no sequence", async () => {
  const scope = testScope();
  const queries = { q: { title: "T", description: "D", nullBeforeAsInsert: true } };
  const { router, subscribe, received, log } = await operated({ queries });
  scope.defer(() => router.stop());
  await subscribe("A");
  const engine = await createRequire(`${folder}/`)(engineName).Drasi.create("test");
  scope.defer(() => engine.close());
  await engine.start();
  await engine.addJsSource("s");
  await engine.addQuery("q", "MATCH (p:Parcel) WHERE p.late RETURN p.depot AS depot, count(p) AS n", ["s"]);
  await engine.addJsReaction("r", ["q"], (result) => void router.route(result));
  const push = (op, id, late, depot) =>
    engine.pushChange("s", { op, id, labels: ["Parcel"], properties: { late, depot } });
  await push("insert", "1", true, "Hull");
  await push("insert", "2", false, "York");
  await push("update", "2", true, "York");
  const routed = () =>
    received("A").map(({ data: { event } }) => [event.op, event.payload.before, event.payload.after]);
  await expect.poll(routed, { timeout: 10_000 }).toEqual([
    ["u", { depot: "Hull", n: 0 }, { depot: "Hull", n: 1 }],
    ["i", undefined, { depot: "York", n: 1 }],
  ]);
  expect(log.lines.filter(({ level }) => level === "warn")).toEqual([]);
});
