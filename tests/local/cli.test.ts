import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { beforeAll, describe, expect, test } from "vitest";
import { eventually, freePort, repositoryRoot, spawnCommand, suiteScope, testScope } from "../support/index.ts";

const samples = join(repositoryRoot, "samples/drasi-events.jsonl");
const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const marker = "PRIVATE-ROW";
const cli = (scope, args, env = {}) => spawnCommand(scope, { args, env });

async function run(args, env = {}) {
  const child = cli(testScope(), args, env);
  return { ...(await child.exited), stdout: child.stdout, stderr: child.stderr };
}

async function serve(scope, path) {
  const child = cli(scope, ["serve", "--embedded", path, "--port", "0"], { LOG_LEVEL: "debug" });
  const { url } = JSON.parse(await child.waitForLine("The router is ready."));
  return { child, url };
}

async function subscribe(url, name) {
  const request = {
    query_id: "late-parcels",
    operations: ["i", "u", "d"],
    subscriber: agent(name),
    subscription_incarnation: "1",
  };
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "subscribe", arguments: request },
  });
  const response = await fetch(`${url}/mcp`, { method: "POST", headers: { "content-type": "application/json" }, body });
  expect((await response.json()).result.isError).toBe(false);
}

function fileWith(content, name = "events.jsonl") {
  const path = join(testScope().directory(), name);
  writeFileSync(path, content);
  return path;
}

test.each(["serve", "mcp-reaction", "emit"])("%s --help has an example", async (command) => {
  const { code, stdout } = await run([command, "--help"]);
  expect([code, stdout]).toEqual([0, expect.stringContaining(`\n  drasi-agent-router ${command} --`)]);
});

describe("serve", () => {
  test("every rule that was confirmed before a kill -9 is there after it, and SIGTERM ends cleanly", async () => {
    const scope = testScope();
    const path = join(scope.directory(), "drasi.db");
    const first = await serve(scope, path);
    expect(first.child.stdout).toContain("Using the sample queries.");
    const confirmed = [];
    const writers = Array.from("ABCDEFGH").map(async (letter) => {
      for (let n = 0; ; n++) await subscribe(first.url, letter + n).then(() => confirmed.push(letter + n));
    });
    const ended = Promise.allSettled(writers);
    await eventually(() => confirmed.length >= 100);
    await first.child.kill("SIGKILL");
    await ended;

    const { child, url } = await serve(scope, path);
    const { router_id, rules } = await (await fetch(`${url}/admin/rules`)).json();
    expect(router_id).toBe("local/router");
    expect(rules.map((rule) => rule.subscriber.agent_name)).toEqual(expect.arrayContaining(confirmed));
    expect(await (await fetch(`${url}/healthz`)).json()).toEqual({ status: "alive" });
    expect(await child.kill("SIGTERM")).toEqual({ code: 0, signal: null });
    expect(child.stdout).toContain("The router has stopped.");
  });

  const onDapr = { routerId: "ns/router", egressPubsubName: "agents", PubsubName: "in", StateStoreName: "state" };
  test.each([
    [{ routerId: undefined, ROUTER_ID: "ns/router" }, /routerId is not set.*ROUTER_ID is set/],
    [{ routerId: "router" }, /routerId must be <namespace>\/<app-id>/],
    [{ egressPubsubName: "in" }, /egressPubsubName must be neither/],
    [{ egressPubsubName: "drasi-pubsub" }, /egressPubsubName must be neither/],
    [{ StateStoreName: "state\n" }, /StateStoreName must be a component name/],
    [{ QueryConfigPath: "no-such-folder" }, /"no-such-folder" does not exist/],
    [{ LOG_LEVEL: "loud" }, /LOG_LEVEL must be one of/],
  ])("%j stops the start with one message", async (fault, message) => {
    const { code, stdout, stderr } = await run(["serve"], { ...onDapr, ...fault });
    expect([code, stdout, stderr.trimEnd().split("\n")]).toEqual([2, "", [expect.stringMatching(message)]]);
  });

  test("a bad query file is named", async () => {
    const folder = join(fileWith("title: Vans\nusage:\n", "vans"), "..");
    const { code, stderr } = await run(["serve", "--embedded", join(folder, ".db"), "--queries", folder]);
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(/vans" is not valid: description is missing; usage is empty/),
    ]);
  });
});

describe("emit", () => {
  const scope = suiteScope();
  const inbox: string[] = [];
  let router;
  const emit = (...args) => run(["emit", "--url", router.url, ...args]);
  const take = async (count) => {
    await eventually(() => inbox.length >= count);
    return inbox.splice(0);
  };

  beforeAll(async () => {
    const path = join(scope.directory(), "drasi.db");
    router = await serve(scope, path);
    await subscribe(router.url, "A");
    const topic = agentInboxTopic("local/router", agent("A"));
    const handle = async ({ body }) => {
      inbox.push(body.toString());
      return "accept";
    };
    const reader = embedded({ path }).register({ subscriptions: [{ topic, route: "/in", bodyBytesMax: 1e6, handle }] });
    await reader.start();
    scope.defer(() => reader.stop());
  });

  const row = '{"parcelId": 9007199254740993, "weightKg": 25.0}';
  test.each([
    ["i", ["--after", row], `},"after":${row}}`],
    ["u", ["--before", "{}", "--after", row], `},"before":{},"after":${row}}`],
    ["d", ["--before", row], `},"before":${row}}`],
  ])("flags make the operation %s, with digits kept", async (op, flags, rows) => {
    expect((await emit("--query", "late-parcels", "--sequence", "18446744073709551615", ...flags)).code).toBe(0);
    const [delivery] = await take(1);
    expect(delivery).toContain(`"drasi:v1:late-parcels:18446744073709551615:${op}:0"`);
    expect(delivery).toContain(rows);
  });

  test("a file saved on Windows is sent whole, and the dropped event is named by its line", async () => {
    const windows = `\ufeff${readFileSync(samples, "utf8").replaceAll("\n", "\r\n\r\n")}`;
    const { code, stdout, stderr } = await emit("--file", fileWith(windows));
    expect([code, stdout]).toEqual([1, expect.stringContaining("9 of 10 accepted.")]);
    expect(stderr).toMatch(/^error: line 15: dropped \(null_before\)[^\n]*\n$/);
    const deliveries = await take(5);
    expect(deliveries.filter((text) => text.includes('"parcelId":9007199254740993,"weightKg":25.0'))).toHaveLength(2);
  });

  test("each bad line is named, and its row is in neither the messages nor the router's log", async () => {
    const event = (queryId, rows) =>
      `{"kind":"change","queryId":"${queryId}","sequence":1,"sourceTimeMs":0,"addedResults":[${rows}],"updatedResults":[],"deletedResults":[]}`;
    const secret = `{"note":"${marker}"}`;
    const lines = [
      `{"note":${marker}}`,
      secret,
      event("late-parcels", `${secret},null`),
      event("nowhere", secret),
      `"${marker}\xff"`,
    ];
    const { code, stdout, stderr } = await emit("--file", fileWith(Buffer.from(lines.join("\n"), "latin1")));
    expect(code).toBe(1);
    expect(stderr.trimEnd().split("\n")).toEqual(
      [
        /line 1: .*not a JSON object/,
        /line 2: .*no queryId/,
        /line 3: .*addedResults\[1\]/,
        /line 4: .*no query "nowhere"/,
        /line 5: .*not UTF-8/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
    await router.child.waitForLine("unknown_query");
    expect(stdout + stderr + router.child.output).not.toContain(marker);
  });

  test.each([
    [["--query", "late-parcels"], /Give --query with --after/],
    [["--query", "late-parcels", "--after", "{},{}"], /--after must be a JSON object/],
    [["--file", "no-such-file"], /Cannot read the file "no-such-file"/],
  ])("%j is refused", async (flags, message) => {
    expect(await emit(...flags)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  test("it stops at the first RETRY, and says so when no router answers", async () => {
    const tokens = [];
    const busy = createServer((request, response) => {
      tokens.push(request.headers["dapr-api-token"]);
      response.end('{"status":"RETRY"}');
    });
    const port = await freePort();
    await new Promise((resolve) => busy.listen(port, "127.0.0.1", resolve));
    const send = () => run(["emit", "--url", `127.0.0.1:${port}`, "--file", samples], { APP_API_TOKEN: "token" });
    const retried = await send().finally(() => new Promise((resolve) => busy.close(resolve)));
    expect(retried).toMatchObject({ code: 1, stderr: expect.stringMatching(/line 1: .*try again/) });
    expect(tokens).toEqual(["token"]);
    expect(await send()).toMatchObject({ code: 1, stderr: expect.stringMatching(/line 1: no answer from/) });
  });
});
