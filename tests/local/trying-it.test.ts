import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { firstAgent, readersFolder } from "../support/first-agent.ts";
import { repositoryRoot, spawnCommand, testScope } from "../support/index.ts";

const readme = firstAgent();

function startDemo() {
  const scope = testScope();
  const cwd = scope.directory();
  return { demo: spawnCommand(scope, { args: ["demo"], cwd, env: { TMPDIR: cwd } }), left: () => readdirSync(cwd) };
}

test("the demo shows who woke and why, says what to try next, exits with 0 and leaves no file", async () => {
  const { demo, left } = startDemo();
  expect(await demo.exited).toEqual({ code: 0, signal: null });
  expect(demo.stdout.match(/Dispatcher woke on the (insert|update): "Tell the depot."/g)).toHaveLength(4);
  expect(demo.stdout.match(/Support woke on the delete/g)).toHaveLength(1);
  expect(demo.stdout).toContain("9007199254740993");
  expect(demo.stdout).toMatch(/UPDATE tickets .*\n {2}OnCall woke on the insert.*\n.*"Checkout is down"/);
  expect(demo.stdout).not.toContain("A typo on the invoice");
  expect(demo.stdout).toContain(readme.serve);
  expect(demo.stderr).toBe("");
  expect(left()).toEqual([]);
});

test("the demo leaves no file after Ctrl-C", async () => {
  const { demo, left } = startDemo();
  await demo.waitForLine("A router is running");
  expect(await demo.kill("SIGINT")).toEqual({ code: null, signal: "SIGINT" });
  expect(left()).toEqual([]);
});

test("the README's agent is the example", () => {
  const example = readFileSync(join(repositoryRoot, "examples/first-agent.ts"), "utf8");
  expect(readme.files.find(({ file }) => file === "agent.mjs").text).toBe(example);
});

test.each([
  ["router", "agent"],
  ["agent", "router"],
])("the README's agent wakes on a new row and on no old one, with the %s started first", async (...order) => {
  const folder = await readersFolder(testScope());
  const running = {};
  for (const name of order) running[name] = await folder[name]();
  await running.router.waitForLine("Rule created");
  folder.addTicket("Checkout is down");
  expect(await running.agent.waitForLine("Checkout is down")).toContain("subject");
  expect(running.agent.output).not.toContain("Already there");
});

test("the README's agent gets a row that changed while it, or the router, was stopped", async () => {
  const folder = await readersFolder(testScope());
  const router = await folder.router();
  expect(await (await folder.agent()).kill("SIGINT")).toEqual({ code: 0, signal: null });
  folder.addTicket("No agent");
  const agent = await folder.agent();
  await agent.waitForLine("No agent");

  await router.kill("SIGINT");
  folder.addTicket("No router");
  await folder.router();
  await agent.waitForLine("No router");
  expect(agent.stdout.match(/No (agent|router)/g)).toEqual(["No agent", "No router"]);
});
