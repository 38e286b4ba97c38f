import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { freePort, repositoryRoot, spawnCommand, spawnSource, testScope } from "../support/index.ts";

const read = (path) => readFileSync(join(repositoryRoot, path), "utf8");
const command = (scope, args, cwd) => spawnCommand(scope, { args, cwd });

test("the demo shows who woke and why, says what to try next, and exits with 0", async () => {
  const demo = command(testScope(), ["demo"]);
  expect(await demo.exited).toEqual({ code: 0, signal: null });
  expect(demo.stdout.match(/Dispatcher woke on the (insert|update): "Tell the depot."/g)).toHaveLength(4);
  expect(demo.stdout.match(/Support woke on the delete/g)).toHaveLength(1);
  expect(demo.stdout).toContain("9007199254740993");
  expect(demo.stdout).toContain("serve --embedded");
  expect(demo.stderr).toBe("");
});

test("the README's agent is the example, and wakes on an emitted row, even one sent while it was down", async () => {
  expect(read("README.md")).toContain(read("examples/first-agent.ts"));
  const scope = testScope();
  const [cwd, port] = [scope.directory(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  await command(scope, ["serve", "--embedded", "drasi.db", "--port", `${port}`], cwd).waitForLine("is ready");
  const startAgent = () => spawnSource(scope, "examples/first-agent.ts", { cwd, env: { ROUTER_URL: url } });
  const emit = (depot) =>
    command(scope, ["emit", "--url", url, "--query", "late-parcels", "--after", `{"depot":"${depot}"}`]).exited;

  const agent = startAgent();
  await agent.waitForLine("Waiting for late parcels.");
  await emit("Hull");
  await agent.waitForLine("Hull");
  await agent.kill("SIGINT");
  await emit("York");
  expect(await startAgent().waitForLine("York")).toContain("depot");
});
