import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { repositoryRoot, spawnSource, testScope } from "../support/index.ts";

const read = (path) => readFileSync(join(repositoryRoot, path), "utf8");

test("the manual's test is the example's, passes under Node's own runner, and leaves nothing running", async () => {
  expect(read("docs/guides/test-your-agent.md")).toContain(read("examples/fixed-subscriptions.test.ts"));
  const run = spawnSource(testScope(), "examples/fixed-subscriptions.test.ts");
  expect(await run.exited, run.output).toEqual({ code: 0, signal: null });
  expect(run.stdout).toMatch(/ pass 1$/m);
});
