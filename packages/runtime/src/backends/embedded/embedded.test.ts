import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "libsql";
import { request } from "undici";
import { afterAll, expect, onTestFinished, test } from "vitest";
import {
  backendSuite,
  gate,
  mcpRoute,
  publishing,
  recorder,
  requestOverHttp,
  routeSuite,
  soon,
} from "../backend.suite.ts";
import { ownBrokerSuite } from "../own-broker.suite.ts";
import { type EmbeddedOptions, embedded } from "./embedded.ts";

const directory = mkdtempSync(join(tmpdir(), "drasi-embedded-"));
afterAll(() => rmSync(directory, { recursive: true }));
let files = 0;
const newPath = () => join(directory, `${files++}.db`);

function open(options: Partial<EmbeddedOptions> = {}) {
  const backend = embedded({ path: newPath(), ...options });
  onTestFinished(() => backend.close());
  return backend;
}

backendSuite(() => embedded({ path: newPath() }));
ownBrokerSuite(() => embedded({ path: newPath() }));
routeSuite(() => embedded({ path: newPath(), port: 0 }), requestOverHttp);

test("a new file is private, and its directory is made", async () => {
  const path = join(directory, "new", "directory", "drasi.db");
  await open({ path }).state.put("key", "value", undefined);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("a file that is not ours to use is named and left as it is", async () => {
  const [text, foreign, newer] = [newPath(), newPath(), newPath()];
  writeFileSync(text, "Some notes, and not a database.\n".repeat(20));
  new Database(foreign).exec("CREATE TABLE state (x)");
  await open({ path: newer }).state.get("key");
  new Database(newer).exec("PRAGMA user_version = 2");
  for (const [path, problem] of [
    [text, "cannot be opened as a SQLite database"],
    [foreign, "is another program's"],
    [newer, "has format 2"],
  ]) {
    const before = path === newer ? undefined : readFileSync(path);
    await expect(open({ path }).register({ subscriptions: [] }).start()).rejects.toThrow(`${path} ${problem}`);
    if (before) expect(readFileSync(path)).toEqual(before);
  }
});

test("the tenth retry is dead-lettered, counting those of earlier processes", async () => {
  const path = newPath();
  const backend = open({ path });
  await backend.publisher.publish("t", "m", publishing);
  new Database(path).exec("UPDATE messages SET attempts = 9");
  const [inbox, dead] = [recorder("t", { deadLetterTopic: "dead" }, () => "retry"), recorder("dead")];
  await backend.register({ subscriptions: [inbox, dead] }).start();
  await expect.poll(() => dead.seen, soon).toEqual(["m"]);
  expect(inbox.seen).toEqual(["m"]);
});

test("a slow reader keeps its topic, and another takes over without repeats when it stops", async () => {
  const path = newPath();
  const handling = gate();
  const [slow, other] = [recorder("t", {}, () => handling.opened.then(() => "accept")), recorder("t")];
  const first = open({ path }).register({ subscriptions: [slow] });
  await first.start();
  const messages = Array.from({ length: 100 }, (_, index) => `${index}`);
  await open({ path }).publisher.publishAll("t", messages, publishing);
  await expect.poll(() => slow.seen, soon).toEqual(messages.slice(0, 16));
  await open({ path })
    .register({ subscriptions: [other] })
    .start();
  const leases = new Database(path).prepare("SELECT until_ms FROM readers");
  const before = leases.all();
  await expect.poll(() => leases.all(), soon).not.toEqual(before);
  expect(other.seen).toEqual([]);
  const stopped = first.stop();
  handling.open();
  await stopped;
  await expect.poll(() => other.seen, soon).toEqual(messages.slice(16));
});

test("a web page's Host or Origin is refused", async () => {
  const backend = open({ port: 0 });
  await backend.register({ subscriptions: [] }).start();
  const statusOf = async (headers: Record<string, string>) => {
    const { statusCode, body } = await request(`${backend.url}/healthz`, { headers });
    return body.dump().then(() => statusCode);
  };
  const allowed = [{}, { host: "LOCALHOST:8000" }, { origin: `${backend.url}` }];
  const refused = [{ host: "localhost.example" }, { origin: "https://page.example" }, { origin: "null" }];
  expect(await Promise.all([...allowed, ...refused].map(statusOf))).toEqual([200, 200, 200, 403, 403, 403]);
});

test("an oversize message is dropped before its end has been sent", async () => {
  const backend = open({ port: 0 });
  await backend.register({ subscriptions: [recorder("t", { bodyBytesMax: 10 })] }).start();
  for (const headers of [{ "content-length": "1000000000" }, { "transfer-encoding": "chunked" }]) {
    const sending = httpRequest(`${backend.url}/events/t`, { method: "POST", headers });
    const answer = new Promise((resolve) => sending.on("response", (response) => response.once("data", resolve)));
    sending.write("x".repeat(11));
    expect(String(await answer)).toBe('{"status":"DROP"}');
    sending.destroy();
  }
});

test("an idle connection is given no time limit", async () => {
  const backend = open({ port: 0 });
  await backend.register({ subscriptions: [] }).start();
  const { headers, body } = await request(`${backend.url}/healthz`);
  await body.dump();
  expect([headers.connection, headers["keep-alive"]]).toEqual(["keep-alive", undefined]);
});

test("a port in use is named", async () => {
  const first = open({ port: 0 });
  await first.register({ subscriptions: [] }).start();
  const port = Number(new URL(`${first.url}`).port);
  await expect(open({ port }).register({ subscriptions: [] }).start()).rejects.toThrow(`${port}: the port is in use`);
});

test("the router is called at its URL however that ends, within the call's time", async () => {
  const path = newPath();
  const router = open({ path, port: 0 });
  const hanging = gate();
  const routes = [mcpRoute((params) => (JSON.stringify(params).includes("hang") ? hanging.opened : { ok: true }))];
  await router.register({ subscriptions: [], routes }).start();
  const call = (routerUrl: string | undefined, tool = "list", timeoutMs = 20_000) =>
    open({ path, routerUrl }).callRouter({ routerId: "a/b", tool, arguments: {}, timeoutMs });
  for (const ending of ["", "/", "/mcp"])
    expect((await call(router.url + ending)).structuredContent).toEqual({ ok: true });
  await expect(call(`${router.url}/elsewhere`)).rejects.toThrow("HTTP 404");
  await expect(call(router.url, "hang", 200)).rejects.toMatchObject({ code: "timeout" });
  const elsewhere = open({ routerUrl: router.url }).callRouter({
    routerId: "a/b",
    tool: "list",
    arguments: {},
    timeoutMs: 20_000,
  });
  await expect(elsewhere).rejects.toMatchObject({ code: "bad_config", message: expect.stringContaining("same path") });
  await expect(call(undefined)).rejects.toThrow("routerUrl must be set");
  expect(() => open({ routerUrl: "localhost:8000" })).toThrow("routerUrl must be");
  hanging.open();
});
