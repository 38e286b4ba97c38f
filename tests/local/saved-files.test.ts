import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { expect, test } from "vitest";
import { eventsFromFile } from "../../apps/cli/src/event-input.ts";
import { readGatewaySettings } from "../../apps/mcp-reaction/src/gateway/environment.ts";
import { loadQueries } from "../../apps/mcp-reaction/src/query-config.ts";
import { compileTemplate } from "../../apps/mcp-reaction/src/templates/template.ts";
import { loadCatalog } from "../../apps/router/src/catalog.ts";
import { savedSubscriptions } from "../../packages/mcp-client/src/saved-subscriptions.ts";
import { suiteScope, testScope } from "../support/index.ts";
import { startGateway } from "../support/mcp-gateway.ts";

const scope = suiteScope();
const ways = Object.entries({
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  "a byte-order mark": (text) => `\ufeff${text}`,
  "blank lines": (text) => `\n\n${text}\n \n`,
  "no last line end": (text) => text.trimEnd(),
});
const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

function saved(content) {
  const path = join(scope.directory(), "q");
  writeFileSync(path, content);
  return path;
}
const configIn = (load, content) => load({ queryConfigPath: join(saved(content), "..") }).configs.get("q");

const routerFile = "title: Vans\ndescription: >-\n  Vans that\n  stand still.\nkey:\n  - vanId\nskipBootstrap: true\n";
const routerConfig = { title: "Vans", description: "Vans that stand still.", key: ["vanId"], skipBootstrap: true };

test.each([
  ...ways,
  ["other letter case", (text) => text.replace(/^\w+:|true/gm, (word) => word.toUpperCase())],
  ["JSON for YAML", () => JSON.stringify(routerConfig, null, "\t")],
])("the router's query file with %s reads like a clean one", (_, save) => {
  expect(configIn(loadCatalog, save(routerFile))).toEqual(routerConfig);
});

const reactionFile = 'redact: [Phone]\nadded:\n  template: |\n    {\n      "id": {{after.vanId}}\n    }\n';

test.each([
  ...ways,
  ["other letter case", (text) => text.replace(/^\w+:/gm, (word) => word.toUpperCase())],
  ["JSON for YAML", () => JSON.stringify({ redact: ["Phone"], added: { template: '{"id": {{after.vanId}}}' } })],
])("the MCP Reaction's query file with %s reads like a clean one", (_, save) => {
  const { redact, added } = configIn(loadQueries, save(reactionFile));
  expect([redact, compileTemplate(added.template)({ after: { vanId: 7 } })]).toEqual([["Phone"], '{"id":7}']);
});

test("a nested setting in other letter case is refused, with its place", () => {
  expect(() => configIn(loadQueries, reactionFile.replace("template", "Template"))).toThrow(/added.*template/);
});

const lines = ['{"queryId":"a"}', '{"queryId":"b"}'];
async function eventsIn(content) {
  const events = [];
  for await (const { json, fault } of eventsFromFile(saved(content))) events.push(json ?? fault);
  return events;
}

test.each(ways)("emit's file with %s reads like a clean one", async (_, save) => {
  expect(await eventsIn(save(`${lines.join("\n")}\n`))).toEqual(lines);
});

test.each([
  ["UTF-16", utf16(lines[0]), "Save the file as UTF-8"],
  ["a JSON array", `[${lines.join()}]`, "on one line"],
  ["other letter case", '{"queryid":"a"}', "no queryId"],
])("emit's file with %s gets a message that names the cause", async (_, content, cause) => {
  expect(await eventsIn(content)).toEqual([expect.stringContaining(cause)]);
});

test("emit takes a line of 32 MiB, and no longer", async () => {
  const [most, over] = [0, 1].map((more) => lines[0].padEnd(2 ** 25 + more));
  expect(await eventsIn(`${most}\n${over}`)).toEqual([lines[0], "it is over 33554432 bytes."]);
});

const subscriptions = {
  subscribed_queries: [{ name: "vans", uri: "drasi://query/vans" }],
  last_connected: "2026-01-01T00:00:00.000Z",
  session_sequence: 1,
};
const storeFile = `${JSON.stringify({ format_version: 1, ...subscriptions }, null, 2)}\n`;
const storeIn = (content) => savedSubscriptions(saved(content), new URL("http://localhost")).load();

test.each(ways)("the MCP client's store with %s reads like a clean one", async (_, save) => {
  expect(await storeIn(save(storeFile))).toEqual(subscriptions);
});

test("the MCP client's store in UTF-16 or other letter case is refused", async () => {
  await expect(storeIn(utf16(storeFile))).rejects.toMatchObject({ code: "corrupt" });
  await expect(storeIn(storeFile.replace("subscribed", "Subscribed"))).rejects.toThrow("at subscribed_queries");
});

const pems = [saved(""), saved("")];
const flags = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ");
execFileSync("openssl", [...flags, "-out", pems[0], "-keyout", pems[1]], { stdio: "ignore" });
const [cert, key] = pems.map((path) => readFileSync(path, "utf8"));
const serveTls = (own, save) =>
  startGateway(
    own,
    readGatewaySettings({ port: "0", MCP_TLS_CERT_FILE: saved(save(cert)), MCP_TLS_KEY_FILE: saved(save(key)) }),
  );

test.each([...ways, ["both parts in one file", () => cert + key]])("TLS files with %s are served", async (_, save) => {
  const own = testScope();
  const { url } = await serveTls(own, save);
  const dispatcher = new Agent({ connect: { ca: cert } });
  own.defer(() => dispatcher.destroy());
  expect((await request(url, { method: "OPTIONS", dispatcher })).statusCode).toBe(204);
});

test("TLS files in UTF-16 stop the start, and are named", async () => {
  await expect(serveTls(testScope(), utf16)).rejects.toThrow("MCP_TLS_CERT_FILE");
});
