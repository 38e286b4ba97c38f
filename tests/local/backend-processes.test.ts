import { join } from "node:path";
import { embedded } from "drasi-agent-router/runtime";
import { expect, test } from "vitest";
import { publishing, recorder, soon } from "../../packages/runtime/src/backends/backend.suite.ts";
import { spawnSource, testScope } from "../support/index.ts";

function rig() {
  const scope = testScope();
  const path = join(scope.directory(), "drasi.db");
  const backend = embedded({ path });
  scope.defer(() => backend.close());
  return { backend, spawn: () => spawnSource(scope, "tests/support/embedded-reader.ts", { args: [path] }) };
}

test("after kill -9, state is kept and the unfinished message is delivered again before any later one", async () => {
  const { backend, spawn } = rig();
  const reader = spawn();
  for (const message of ["done", "hang"]) {
    await backend.publisher.publish("t", message, publishing);
    await reader.waitForLine(`got ${message}`);
  }
  await reader.kill("SIGKILL");
  await backend.publisher.publish("t", "later", publishing);
  const inbox = recorder("t");
  await backend.register({ subscriptions: [inbox] }).start();
  await expect.poll(() => inbox.seen, soon).toEqual(["hang", "later"]);
  expect((await backend.state.get("seen hang"))?.value).toBe("yes");
});

test("processes that make the file together get each message once, and end by themselves once stopped", async () => {
  const { backend, spawn } = rig();
  const readers = [spawn(), spawn(), spawn()];
  for (const reader of readers) await (await fetch(`${await reader.waitForLine("http://")}/healthz`)).text();
  const messages = Array.from({ length: 2000 }, (_, index) => `${index}`);
  await backend.publisher.publishAll("t", messages, publishing);
  const got = () => readers.flatMap((reader) => reader.lines().filter((line) => line.startsWith("got ")));
  await expect.poll(() => got().length, soon).toBeGreaterThanOrEqual(messages.length);
  for (const reader of readers) expect(await reader.kill("SIGTERM")).toEqual({ code: 0, signal: null });
  expect(got().sort()).toEqual(messages.map((message) => `got ${message}`).sort());
});
