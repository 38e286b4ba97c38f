import { mkdirSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { launchBrowser, openPage } from "../support/browser.ts";
import { executeOn, firstAgent } from "../support/first-agent.ts";
import { freePort, repositoryRoot, suiteScope, testScope } from "../support/index.ts";
import { emptyFolder, locked, pack, readSource, startOutside } from "./folder.ts";

const manifest = JSON.parse(readSource("package.json"));
const peers = Object.keys(manifest.peerDependencies);
const subpaths = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== "./package.json")
  .map((subpath) => subpath.slice(2));

/** The packages that importing each subpath loads. */
const loads = {
  contracts: "zod",
  runtime: "p-limit raw-body undici zod",
  consumer: "@opentelemetry/api flatqueue p-limit pino prom-client raw-body zod",
  "mcp-client": "@modelcontextprotocol/client eventsource-parser pino undici zod",
  router: "@modelcontextprotocol/server @opentelemetry/api eventsource-parser p-limit prom-client yaml zod",
  testing:
    "@modelcontextprotocol/client @modelcontextprotocol/server @opentelemetry/api eventsource-parser flatqueue " +
    "p-limit pino prom-client raw-body yaml zod",
  "adapters/dapr-workflow": "@dapr/dapr pino zod",
  "adapters/webhook": "pino raw-body standardwebhooks undici zod",
  "adapters/ai-sdk": "ai zod",
  "adapters/openai-agents": "@openai/agents zod",
  "adapters/langchain": "@langchain/core zod",
  "adapters/mastra": "@mastra/core zod",
};
const isAdapter = (subpath) => subpath.startsWith("adapters/");

async function loadedBy(folder, subpath) {
  const printed = await folder.evaluate(`
    import { register } from "node:module";
    register("./note-imports.js", import.meta.url);
    await import("drasi-agent-router/${subpath}");`);
  return [...new Set<string>(printed.split("\n"))].sort().join(" ").trim();
}

/** Gives an object whose `folder` is set once the package is installed. */
function installedFrom(sourceIn) {
  const scope = suiteScope();
  const installed = { folder: undefined };
  beforeAll(async () => {
    const folder = (installed.folder = emptyFolder(scope));
    await folder.run("npm", "install", await sourceIn(scope));
    for (const name of readdirSync(join(import.meta.dirname, "project")))
      folder.write(name, readSource(`tests/install/project/${name}`));
  });

  test("it holds the bundle and what the manual points to, and no source", () => {
    const { folder } = installed;
    const root = join(folder.path, "node_modules/drasi-agent-router");
    const top = readdirSync(root).filter((name) => name !== "node_modules");
    expect(top.sort().join(" ")).toBe("LICENSE README.md bin deploy dist docs examples package.json samples");
    const bundled = readdirSync(join(root, "dist"), { recursive: true, withFileTypes: true });
    const files = bundled
      .filter((entry) => entry.isFile())
      .map((file) => relative(root, join(file.parentPath, file.name)));
    const isBundled = /\.(js|d\.ts)$|^dist\/console\/(index\.html|licenses\.txt|assets\/.*\.(css|svg))$/;
    expect(files.filter((file) => !isBundled.test(file))).toEqual([]);
  });

  test("the demo runs", async () => {
    const { folder } = installed;
    const printed = await folder.run("npx", "drasi-agent-router", "demo");
    expect(printed.match(/Dispatcher woke on/g)).toHaveLength(4);
    expect(printed).toContain("OnCall woke on the insert");
  });

  test("demo --live shows a working console, and leaves no file", async () => {
    const scope = testScope();
    const [args, TMPDIR] = [["drasi-agent-router", "demo", "--live"], scope.directory()];
    const demo = startOutside(scope, "npx", { args, cwd: installed.folder.path, env: { TMPDIR } });
    const url = (await demo.waitForLine("The console is at")).split(" ").at(-1);
    const { page, panel, errors } = await openPage(scope, await launchBrowser(scope), url);

    for (const trouble of [/Restock.*budget/, /Refunds.*approval/, /Support.*dead letter/]) {
      await panel("Is anything wrong?").getByRole("listitem").filter({ hasText: trouble }).waitFor();
    }
    await page.goto(`${url}#/row?query=urgent-tickets&key.id=1001`);
    await panel("What became of it").getByText("where was false").waitFor();
    await page.getByRole("link", { name: "Needs you" }).click();
    await page.getByRole("button", { name: "Approve" }).first().click();
    await page.getByRole("dialog").getByRole("button", { name: "Approve" }).click();
    await page.getByText("Approved.").waitFor();
    expect(errors).toEqual([]);

    await demo.kill("SIGTERM");
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith("drasi-"))).toEqual([]);
  });

  return installed;
}

// npm clones this, so it sees only what is committed. It then builds the same bundle as the tarball has.
describe("installed from a git URL", () => {
  installedFrom(() => `git+${pathToFileURL(repositoryRoot).href.replace(/\/$/, "")}`);
});

describe("installed from the tarball", () => {
  const installed = installedFrom((scope) => pack(scope, "."));
  let folder;
  beforeAll(() => {
    folder = installed.folder;
  });

  test("no framework comes unasked, and every package that does come supports Node 20.19", async () => {
    const names = folder.installed().map(({ name }) => name);
    expect(names).toEqual(expect.arrayContaining(Object.keys(manifest.dependencies)));
    // protobufjs and grpc-js depend on Node's types.
    expect(names.filter((name) => peers.includes(name) || name in manifest.devDependencies)).toEqual(["@types/node"]);
    const ids = async (selector) => JSON.parse(await folder.run("npm", "query", selector)).map(({ pkgid }) => pkgid);
    const declaring = ":attr(engines, [node])";
    expect(await ids(declaring)).toContain(`drasi-agent-router@${manifest.version}`);
    expect(await ids(`${declaring}:not(:semver(20.19.0, :attr(engines, [node]), satisfies))`)).toEqual([]);
  });

  test("the README's agent wakes, by the README's commands on a free port", async () => {
    const { files, serve, runAgent, createTable, insertTicket } = firstAgent();
    const port = await freePort();
    const type = (line) => folder.start("sh", ["-c", `exec ${line}`], { ROUTER_URL: `http://127.0.0.1:${port}` });
    mkdirSync(join(folder.path, "queries"));
    for (const { file, text } of files) folder.write(file, text);

    executeOn(folder.path, createTable);
    const router = type(`${serve} --port ${port}`);
    await router.waitForLine("is ready");
    const agent = type(runAgent);
    await router.waitForLine("Rule created");
    executeOn(folder.path, insertTicket);
    expect(await agent.waitForLine("Checkout is down")).toContain("subject");
  });

  test("the subpaths share one copy of each class", async () => {
    expect(JSON.parse(await folder.run("node", "one-copy.js"))).toEqual({
      attempts: 1,
      deadLetters: 1,
      isJsonNumber: true,
      isConfigError: true,
      isCodedError: true,
    });
  });

  test.each(subpaths.filter((subpath) => !isAdapter(subpath)))("/%s loads only what it needs", async (subpath) => {
    expect(await loadedBy(folder, subpath)).toBe(loads[subpath]);
  });

  test("the types work under nodenext, with no framework", async () => {
    await folder.run("npm", "install", locked("@types/node"));
    expect(await folder.typeCheck("core.ts", "narrowing.ts", "released.ts")).toBe("");
  });

  describe("with the peers", () => {
    beforeAll(() => folder.run("npm", "install", ...peers.map(locked)));

    test.each(subpaths.filter(isAdapter))("/%s loads only what it needs", async (subpath) => {
      expect(await loadedBy(folder, subpath)).toBe(loads[subpath]);
    });

    test("the adapters' types fit their frameworks", async () => {
      // The frameworks' own declarations do not all pass a check.
      expect(await folder.typeCheck("--skipLibCheck", "adapters.ts")).toBe("");
    });
  });
});
