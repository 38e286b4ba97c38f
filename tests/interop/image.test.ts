// Follows deploy/Dockerfile in folders, with this machine's Node for the base image. One step is not run: the install
// of development packages, for which the checkout's own, from the same lock file, stand in.
import { execFile } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { deployed } from "../support/deployed.ts";
import { instructionLines, readDockerfile } from "../support/dockerfile.ts";
import { Child, freePort, repositoryRoot, startRedis, startSidecar, suiteScope, testScope } from "../support/index.ts";

const run = promisify(execFile);
const suite = suiteScope();
const images = {};
const copying = { recursive: true, verbatimSymlinks: true };

/** The last pattern that matches a path, or a folder above it, decides. */
function buildContext() {
  const patterns = instructionLines(".dockerignore").map((line) => {
    const glob = line
      .replace("!", "")
      .replaceAll(".", "\\.")
      .replace(/\*\*\/|\*/g, (stars) => (stars === "*" ? "[^/]*" : "(.*/)?"));
    return { isLetIn: line.startsWith("!"), form: new RegExp(`^${glob}(/|$)`) };
  });
  const isLetIn = (path) => path === "" || (patterns.findLast(({ form }) => form.test(path))?.isLetIn ?? true);
  const context = suite.directory();
  cpSync(repositoryRoot, context, { ...copying, filter: (path) => isLetIn(relative(repositoryRoot, path)) });
  return context;
}

function borrowPackages(folder) {
  const [from, to] = [repositoryRoot, folder].map((root) => join(root, "node_modules"));
  mkdirSync(to);
  for (const name of readdirSync(from).filter((each) => each === ".bin" || !each.startsWith("."))) {
    // The workspaces' links are relative, so copies of them point into the context.
    if (name === "@drasi-agent-router") cpSync(join(from, name), join(to, name), copying);
    else symlinkSync(join(from, name), join(to, name));
  }
}

async function follow(image, { word, rest }, context) {
  const here = join(image.root, image.WORKDIR ?? "/");
  mkdirSync(here, { recursive: true });
  if (word === "COPY") {
    const [, stage, from, to] = /^(?:--from=(\S+) )?(\S+) (\S+)$/.exec(rest);
    cpSync(join(stage ? images[stage].root : context, from), join(here, to), copying);
  } else if (word === "RUN" && rest === "npm ci --ignore-scripts") borrowPackages(here);
  else if (word === "RUN")
    await run("sh", ["-c", rest], { cwd: here, env: { ...process.env, npm_config_prefer_offline: "true" } });
  else if (["WORKDIR", "ENV", "USER", "ENTRYPOINT", "CMD"].includes(word)) image[word] = rest;
  else throw new Error(`This test does not know ${word}.`);
}

beforeAll(async () => {
  const context = buildContext();
  for (const [name, { base, steps }] of Object.entries(readDockerfile())) {
    images[name] = { ...(images[base] ?? { root: suite.directory() }) };
    chmodSync(images[name].root, 0o755);
    for (const step of steps) await follow(images[name], step, context);
  }
});

/** Runs as the image's user if this is root, and otherwise as a user who is not root either. */
function start(scope, { root, WORKDIR, ENV, USER, ENTRYPOINT }, args, variables) {
  const env = Object.fromEntries(ENV.split(" ").map((pair) => pair.split("=")));
  env.PATH = root + env.PATH.replace("$PATH", process.env.PATH);
  const [user, group] = USER.split(":");
  if (process.getuid() === 0)
    env.NODE_OPTIONS = `--import=data:text/javascript,process.setgid(${group});process.setuid(${user})`;
  return new Child(scope, JSON.parse(ENTRYPOINT)[0], { args, cwd: join(root, WORKDIR), env: { ...env, ...variables } });
}

test("the image has a user who is not root, and no source or development package", () => {
  const { root, WORKDIR, USER } = images.router;
  expect(USER).toMatch(/^[1-9]\d*:[1-9]\d*$/);
  const unwanted = ["apps", "node_modules/typescript", "node_modules/@mastra/core", "node_modules/@dapr/dapr"];
  expect(unwanted.filter((path) => existsSync(join(root, WORKDIR, path)))).toEqual([]);
});

test.each([
  ["router", "router-reaction.yaml", "The router is ready."],
  ["mcp-reaction", "mcp-reaction.yaml", "The MCP reaction is ready."],
])("the %s starts from its example Reaction, subscribes, and stops on SIGTERM", async (target, file, readyLine) => {
  const scope = testScope();
  const [broker, appPort] = [await startRedis(scope), await freePort()];
  const components = [broker.pubsub("inbound"), broker.pubsub("agent-pubsub"), broker.stateStore("state")];
  const sidecar = await startSidecar(scope, { appId: "reaction", appPort, components });
  const { properties, queries } = deployed(`drasi/${file}`).spec;
  const folder = scope.directory();
  chmodSync(folder, 0o755);
  for (const [name, text] of Object.entries(queries)) writeFileSync(join(folder, name), text);
  const values = Object.entries(properties).map(([name, value]) => [name, value.kind ? "s".repeat(32) : String(value)]);
  const child = start(scope, images[target], JSON.parse(images[target].CMD).with(-1, `${appPort}`), {
    ...Object.fromEntries(values),
    PubsubName: "inbound",
    ...(target === "router" ? { StateStoreName: "state" } : { port: "0", MCP_LISTEN_ADDRESS: "127.0.0.1" }),
    QueryConfigPath: folder,
    DAPR_HTTP_PORT: `${sidecar.httpPort}`,
  });
  await child.waitForLine(readyLine);
  await child.waitFor("its subscription", async () => (await broker.command("EXISTS", "late-parcels-results")) === 1);
  expect(await child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
});

test("the demo runs in the image, so its native SQLite package is there", async () => {
  const child = start(testScope(), images.router, ["demo"], {});
  expect(await child.exited, child.output).toEqual({ code: 0, signal: null });
});
