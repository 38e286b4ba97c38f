import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAgent } from "@drasi-agent-router/consumer";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { silentLogger } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { createServer } from "node:http";
import { beforeAll, expect, test } from "vitest";
import { packedEvent } from "../support/cluster.ts";
import { deployed } from "../support/deployed.ts";
import { eventually, repositoryRoot, suiteScope } from "../support/index.ts";
import { connectV1, launchReaction } from "../support/mcp-reaction.ts";
import { promtoolProgram } from "../support/programs.ts";

const scope = suiteScope();
const folder = join(repositoryRoot, "deploy/monitoring");
const queryId = "late-parcels";
const alerts = deployed("monitoring/alerts.yaml").groups.flatMap(({ rules }) => rules);
const panelQueries = JSON.parse(readFileSync(join(folder, "dashboard.json"), "utf8"))
  .panels.flatMap(({ targets = [] }) => targets)
  .map(({ expr }) => expr.replace("$__rate_interval", "5m"));
const pages = {};
let program;

function promtool(args, input = "") {
  const { status, stdout, stderr } = spawnSync(program, args, { cwd: folder, input, encoding: "utf8" });
  return status === 0 ? "accepted" : stdout + stderr;
}

const scrape = async (url) => (await fetch(`${url}/metrics`)).text();

async function post(url, json) {
  const body = wrapPackedEvent({ id: "one", queryId, json });
  await fetch(url + eventRoute(queryId), { method: "POST", headers: { "content-type": "application/json" }, body });
}

async function listen(listener) {
  const server = createServer(listener);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  scope.defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function scrapeRouterAndAgent() {
  const [path, routerId] = [join(scope.directory(), "drasi.db"), "local/router"];
  const router = createRouter({
    routerId,
    backend: embedded({ path, port: 0 }),
    queryConfigPath: join(repositoryRoot, "samples/queries"),
    // A server that is down, which is enough for the metrics of attaching.
    drasiServer: await listen((_, response) => response.writeHead(503).end()),
  });
  scope.defer(() => router.stop());
  await router.start();
  const agent = createAgent({
    routerId,
    subscriber: { namespace: "local", app_id: "depot", agent_name: 'Dis"patch\\er' },
    backend: embedded({ path, routerUrl: router.url }),
    log: silentLogger,
    onWake() {},
  });
  scope.defer(() => agent.stop());
  await agent.start();
  await agent.subscribe(queryId);
  for (const json of [packedEvent(1, [{ parcelId: 1 }]), "{}"]) await post(router.url, json);
  await eventually(async () => (await agent.status()).counts.handled === 1);
  pages.router = await scrape(router.url);
  pages.agent = await scrape(await listen(agent.adminHandler()));
}

async function scrapeSqlRouter() {
  const directory = scope.directory();
  const router = createRouter({
    routerId: "local/router",
    backend: embedded({ path: join(directory, "drasi.db"), port: 0 }),
    queries: { tickets: { title: "Tickets", description: "All.", key: ["id"], sql: "SELECT id FROM tickets" } },
    // The file is missing, so the query fails.
    database: join(directory, "app.db"),
  });
  scope.defer(() => router.stop());
  await router.start();
  pages["SQL source"] = await scrape(router.url);
}

async function scrapeReaction() {
  const file = join(scope.directory(), "live.db");
  const { url, eventsUrl } = await launchReaction(scope, ["--embedded", file, "--events-port", "0"]);
  await post(eventsUrl, packedEvent(1, [{ parcelId: 1 }]));
  await (await connectV1(scope, url)).read(queryId);
  pages.reaction = await scrape(eventsUrl);
}

beforeAll(async () => {
  [program] = await Promise.all([promtoolProgram(), scrapeRouterAndAgent(), scrapeSqlRouter(), scrapeReaction()]);
});

test.each(["router", "agent", "SQL source", "reaction"])("promtool accepts the %s's metrics", (name) => {
  expect(pages[name]).toMatch(/^drasi_/m);
  expect(promtool(["check", "metrics"], pages[name])).toBe("accepted");
});

test("promtool accepts the rules, and each fires on its fault and not otherwise", () => {
  expect(promtool(["check", "rules", "--lint-fatal", "alerts.yaml"])).toBe("accepted");
  expect(promtool(["test", "rules", "alerts.test.yaml"])).toBe("accepted");
});

test("promtool accepts the dashboard's queries", () => {
  const file = join(scope.directory(), "panels.yaml");
  const rules = panelQueries.map((expr, index) => ({ record: `panel_${index}`, expr }));
  writeFileSync(file, JSON.stringify({ groups: [{ name: "panels", rules }] }));
  expect(promtool(["check", "rules", file])).toBe("accepted");
});

test("every metric and label that a rule or a panel names is served", () => {
  const samples = Object.values(pages).join("\n").split("\n");
  const uses = [...alerts.map(({ expr, annotations }) => `${expr} ${annotations.summary}`), ...panelQueries];
  const missing = uses.flatMap((text) => {
    const named = text.matchAll(/ by \((.+?)\)|\{(\w+)!?=|\$labels\.(\w+)/g);
    // Prometheus adds `job` itself.
    const labels = [...named].flatMap((match) => match.slice(1).join("").split(", ")).filter((each) => each !== "job");
    return text.match(/drasi_\w+/g).flatMap((metric) => {
      const sample = samples.find((line) => line.split(/[ {]/)[0] === metric);
      return sample
        ? labels.filter((label) => !sample.includes(`${label}="`)).map((label) => `${metric}{${label}}`)
        : metric;
    });
  });
  expect(missing).toEqual([]);
});
