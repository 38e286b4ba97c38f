import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Child, repositoryRoot, testScope } from "../support/index.ts";
import { startGateway } from "../support/mcp-gateway.ts";

const suite = join(repositoryRoot, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
const dataUrl = (source: string) => `data:text/javascript,${encodeURIComponent(source)}`;

/**
 * The suite imports `fs.globSync`, which Node 20 lacks and these scenarios never call. It also names its resources
 * `test://...`, which no query can be called, so those become queries of the same names. No check is changed.
 */
const hooks = `export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.endsWith("/conformance/dist/index.js")) return loaded;
  return { ...loaded, source: String(loaded.source).replace(/globSync as \\w+,/, "").replaceAll("test://", "drasi://query/") };
}`;
const preload = dataUrl(`import { register } from "node:module"; register(${JSON.stringify(dataUrl(hooks))});`);

test.each([
  "server-initialize",
  "ping",
  "resources-list",
  "resources-read-text",
  "resources-subscribe",
  "resources-unsubscribe",
  "server-sse-multiple-streams",
  "dns-rebinding-protection",
])("the conformance scenario %s passes", async (scenario) => {
  const scope = testScope();
  const rig = await startGateway(scope);
  for (const id of ["static-text", "watched-resource"]) rig.define(id);
  const cwd = scope.directory();
  const args = ["--import", preload, suite, "server", "--url", rig.url, "--scenario", scenario, "--output-dir", cwd];
  const child = new Child(scope, process.execPath, { args, cwd });
  expect((await child.exited).code, child.output).toBe(0);
  const checks: { status: string }[] = JSON.parse(readFileSync(join(cwd, readdirSync(cwd)[0]!, "checks.json"), "utf8"));
  expect(
    [...new Set(checks.map(({ status }) => status))].filter((status) => status !== "INFO"),
    child.output,
  ).toEqual(["SUCCESS"]);
});
