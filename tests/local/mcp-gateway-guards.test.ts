import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { discoverOAuthProtectedResourceMetadata } from "@modelcontextprotocol/client";
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT, UnsecuredJWT } from "jose";
import { Agent, request } from "undici";
import { describe, expect, test } from "vitest";
import { readGatewaySettings } from "../../apps/mcp-reaction/src/gateway/environment.ts";
import { eventually, testScope } from "../support/index.ts";
import { clientKinds, connectOfficial, gist, RawClient, startGateway, uriOf } from "../support/mcp-gateway.ts";

const tokens = { ann: "ann-0123456789abcdef", bob: "bob-0123456789abcdef" };
const [issuer, audience] = ["https://issuer.test", "https://reaction.test/"];
const pair = await generateKeyPair("ES256");

/** A gateway that takes JWTs, and the server of its keys. */
async function startWithJwts(more: { scopes?: string[] } = {}) {
  const scope = testScope();
  const keys = { status: 200, body: JSON.stringify({ keys: [await exportJWK(pair.publicKey)] }) };
  const server = createServer((_, response) => response.writeHead(keys.status).end(keys.body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());
  const jwksUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/keys`;
  const rig = await startGateway(scope, { auth: { jwt: { issuer, audience, jwksUrl, ...more } }, twins: "never" });
  const claims = (more = {}): JWTPayload => ({
    iss: issuer,
    aud: audience,
    sub: "ann",
    exp: rig.clock.now() / 1000 + 60,
    ...more,
  });
  const sign = (more = {}, key = pair.privateKey) =>
    new SignJWT(claims(more)).setProtectedHeader({ alg: "ES256" }).sign(key);
  return { scope, rig, keys, claims, sign };
}

describe.each(clientKinds)("the official client, %s", (kind) => {
  test("learns nothing of a query to which it has no access", async () => {
    const scope = testScope();
    const rig = await startGateway(scope, { auth: { tokens }, twins: "always" });
    const bob = await connectOfficial(scope, { kind, url: rig.url, token: tokens.bob });
    await bob.subscribe("parcels");
    const uri = uriOf("wages");
    async function askAll() {
      const asked = [
        bob.client.listResources(),
        bob.client.listResourceTemplates(),
        bob.client.readResource({ uri }),
        bob.client.unsubscribeResource({ uri }),
        bob.subscribe("wages"),
      ];
      return Promise.all(asked.map((answer) => answer.catch(({ code, message, data }) => ({ code, message, data }))));
    }
    const whileMissing = await askAll();
    rig.define("wages", { allow: ["ann"] });
    const ann = await connectOfficial(scope, { kind, url: rig.url, token: tokens.ann });
    await ann.subscribe("wages");
    expect(await askAll()).toEqual(whileMissing);
    await rig.emit("wages", ["1"]);
    rig.listener.onGap("wages");
    rig.define("wages", { allow: ["ann"], title: "Pay" });
    await expect.poll(() => ann.heard.map(gist)).toEqual([1, 1, "gap", "list_changed"]);
    rig.define("wages", { allow: [] });
    await rig.emit("wages", ["2"]);
    await expect.poll(() => ann.heard.slice(4).map(gist)).toEqual(["gap", "list_changed"]);
    rig.queries.delete("wages");
    rig.listener.onQueriesChanged();
    await rig.emit("parcels", ["3"]);
    await expect.poll(() => bob.heard.map(gist)).toEqual([3, 3]);
    expect(rig.gateway.counters).toMatchObject({ notifications: 2, refusals: { unknown_query: 2, denied_query: 2 } });
    expect(rig.log.lines.map(({ fields }) => fields)).toContainEqual({
      audit: "refuse",
      reason: "denied_query",
      principal: "bob",
      queryId: "wages",
    });
    expect(JSON.stringify(rig.log.lines)).not.toContain("0123456789abcdef");
  });

  test("has its stream stopped when its token expires", async () => {
    const { scope, rig, sign } = await startWithJwts();
    const { client, heard, subscribe } = await connectOfficial(scope, { kind, url: rig.url, token: await sign() });
    await subscribe("parcels");
    await rig.clock.advance(59_999);
    await rig.emit("parcels", ["1"]);
    await eventually(() => heard.length === 1);
    await rig.clock.advance(1);
    await rig.emit("parcels", ["2"]);
    expect(rig.gateway.counters).toMatchObject({ streams: 0, notifications: 1 });
    await expect(client.readResource({ uri: uriOf("parcels") })).rejects.toThrow();
  });
});

test("a new token resumes the stream with nothing lost, unless it grants less", async () => {
  const { rig, sign } = await startWithJwts();
  rig.define("wages", { allow: ["scope:hr"] });
  const client = await new RawClient(rig.url, await sign({ scope: "read hr" })).join("wages");
  const first = await client.open();
  await rig.emit("wages", ["1"]);
  await Promise.all([once(first.response, "end"), rig.clock.advance(60_000)]);
  await rig.emit("wages", ["2"]);
  expect((await client.open()).response.statusCode).toBe(401);
  client.headers.authorization = `Bearer ${await sign({ scp: ["hr"] })}`;
  const second = await client.open(first.events[0]!.id);
  await expect.poll(() => second.heard().map(gist)).toEqual([2]);
  client.headers.authorization = `Bearer ${await sign()}`;
  const third = await client.open(first.events[0]!.id);
  await expect.poll(() => third.heard().map(gist)).toEqual(["gap", "list_changed"]);
});

test("a stream does not outlast a shorter token that granted it more", async () => {
  const { rig, sign } = await startWithJwts();
  const client = await new RawClient(rig.url, await sign({ exp: 2e9 })).join();
  await client.open();
  await client.call("ping", {}, { authorization: `Bearer ${await sign({ scope: "hr" })}` });
  await rig.clock.advance(60_000);
  expect(rig.gateway.counters.streams).toBe(0);
});

test("JWTs fail closed, and a refusal points to the metadata", async () => {
  const { rig, keys, claims, sign } = await startWithJwts();
  const status = async (token?: string) => (await new RawClient(rig.url, token).initialize()).status;
  keys.status = 500;
  expect(await status(await sign())).toBe(503);
  keys.status = 200;
  expect(await status(await sign())).toBe(200);
  const wrong = [
    { aud: "other" },
    { aud: undefined },
    { iss: "other" },
    { exp: undefined },
    { sub: undefined },
    { exp: 1 },
  ];
  const bad = [...wrong.map((more) => sign(more)), sign({}, (await generateKeyPair("ES256")).privateKey)];
  for (const token of [...(await Promise.all(bad)), new UnsecuredJWT(claims()).encode(), "text"]) {
    expect(await status(token)).toBe(401);
  }
  const path = "/.well-known/oauth-protected-resource";
  const { headers } = await new RawClient(rig.url).initialize();
  expect(headers["www-authenticate"]).toBe(`Bearer realm="mcp", resource_metadata="https://reaction.test${path}"`);
  expect(await (await fetch(rig.url + path)).json()).toMatchObject({
    resource: audience,
    authorization_servers: [issuer],
  });
  rig.define("wages", { allow: ["scope:hr"] });
  const posing = await new RawClient(rig.url, await sign({ sub: "scope:hr" })).join();
  expect((await posing.call("resources/list")).body).toMatchObject({ result: { resources: [{ name: "parcels" }] } });
});

test("the OAuth metadata names the scopes of today's allow lists, or those that are set", async () => {
  const [{ rig }, { rig: chosen }] = [await startWithJwts(), await startWithJwts({ scopes: ["api://drasi/read"] })];
  const scopesOf = async (url: string) => (await discoverOAuthProtectedResourceMetadata(url)).scopes_supported;
  expect(await scopesOf(rig.url)).toBeUndefined();
  for (const each of [rig, chosen]) {
    each.define("wages", { allow: ["ann", "scope:hr", "scope:no token has this"] });
    each.define("leave", { allow: ["scope:hr", "scope:depot:read"] });
  }
  expect(await scopesOf(rig.url)).toEqual(["depot:read", "hr"]);
  expect(await scopesOf(chosen.url)).toEqual(["api://drasi/read"]);
});

test("every method needs a token, and a session belongs to its principal", async () => {
  const rig = await startGateway(testScope(), { auth: { tokens } });
  const ann = await new RawClient(rig.url, tokens.ann).join("parcels");
  for (const method of ["POST", "GET", "DELETE"]) {
    const status = async (authorization: string) =>
      (await ann.send(method, { authorization }, method === "POST" ? "{}" : undefined)).statusCode;
    expect([await status(""), await status(`Bearer ${tokens.ann}x`)]).toEqual([401, 401]);
    if (method !== "POST") expect(await status(`bearer ${tokens.bob}`)).toBe(404);
  }
  expect((await ann.call("ping", {}, { authorization: `Bearer ${tokens.bob}` })).status).toBe(404);
  expect((await ann.call("ping")).status).toBe(200);
});

test("without auth, a query with an allow list is hidden", async () => {
  const rig = await startGateway(testScope());
  rig.define("parcels", { allow: ["ann"] });
  const client = await new RawClient(rig.url).join();
  expect((await client.call("resources/list")).body).toMatchObject({ result: { resources: [] } });
});

test("it listens on loopback, and checks Host and Origin", async () => {
  const settings = readGatewaySettings({
    port: "0",
    MCP_ALLOWED_HOSTS: "Live.test:80",
    MCP_ALLOWED_ORIGINS: "https://App.test/",
  });
  const { url } = await startGateway(testScope(), settings);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const ask = (headers: Record<string, string>) => new RawClient(url).initialize(undefined, headers);
  for (const host of ["localhost:1", "live.test"]) expect((await ask({ host })).status).toBe(200);
  for (const host of ["other.test", "localhost.other.test"]) expect((await ask({ host })).status).toBe(403);
  for (const origin of ["http://app.test", "null"]) expect((await ask({ origin })).status).toBe(403);
  const allowed = async (origin: string) => (await ask({ origin })).headers["access-control-allow-origin"];
  expect([await allowed("https://app.test"), await allowed("http://localhost:1")]).toEqual([
    "https://app.test",
    undefined,
  ]);
});

test("it serves TLS", async () => {
  const scope = testScope();
  const directory = scope.directory();
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const flags = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(" ");
  execFileSync("openssl", [...flags, "-out", cert, "-keyout", key], { stdio: "ignore" });
  const settings = readGatewaySettings({ port: "0", MCP_TLS_CERT_FILE: cert, MCP_TLS_KEY_FILE: key });
  const { url } = await startGateway(scope, settings);
  const dispatcher = new Agent({ connect: { ca: settings.tls!.cert } });
  scope.defer(() => dispatcher.destroy());
  expect(url).toMatch(/^https:/);
  expect((await request(url, { method: "OPTIONS", dispatcher })).statusCode).toBe(204);
  await expect(startGateway(scope, { tls: { cert: "x", key: "y" } })).rejects.toThrow("MCP_TLS_CERT_FILE");
});

test("sessions are limited for each principal and in all, on every transport", async () => {
  const scope = testScope();
  const { url, gateway } = await startGateway(scope, { auth: { tokens }, sessionsMax: 3, principalSessionsMax: 2 });
  const status = async (token: string) => (await new RawClient(url, token).initialize()).status;
  const first = await new RawClient(url, tokens.ann).join();
  for (const [name, wanted] of [
    ["ann", 200],
    ["ann", 429],
    ["bob", 200],
    ["bob", 503],
  ] as const) {
    expect(await status(tokens[name])).toBe(wanted);
  }
  expect((await new RawClient(url, tokens.bob).open()).response.statusCode).toBe(503);
  const modern = await connectOfficial(scope, { kind: "v2 2026-07-28", url, token: tokens.bob });
  await expect(modern.subscribe("parcels")).rejects.toThrow();
  expect(gateway.counters.refusals).toEqual({ principal_session_limit: 1, session_limit: 3 });
  await first.send("DELETE");
  expect(await status(tokens.ann)).toBe(200);
});

test("each principal has its own rate, and each request of a batch counts", async () => {
  const rig = await startGateway(testScope(), { auth: { tokens }, requestsPerSecond: 2, requestBurstMax: 4 });
  const ann = await new RawClient(rig.url, tokens.ann).join();
  const batch = JSON.stringify([1, 2, 3].map((id) => ({ jsonrpc: "2.0", id, method: "ping" })));
  expect((await ann.send("POST", {}, batch)).statusCode).toBe(200);
  expect(await ann.call("ping")).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
  expect((await new RawClient(rig.url, tokens.bob).initialize()).status).toBe(200);
  await rig.clock.advance(500);
  expect([(await ann.call("ping")).status, (await ann.call("ping")).status]).toEqual([200, 429]);
});

test("bad requests are refused, and the session lives on", async () => {
  const rig = await startGateway(testScope());
  const client = await new RawClient(rig.url).join();
  const ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}';
  const status = async (body: string, headers = {}) => (await client.send("POST", headers, body)).statusCode;
  expect([await status(ping.padEnd(262_144)), await status(ping.padEnd(262_145))]).toEqual([200, 413]);
  for (const body of ["", "{", "null", "{}", "[]", "[1]"]) expect(await status(body)).toBe(400);
  expect(await status(ping, { "content-type": "text/plain" })).toBe(415);
  expect(await status(ping, { "mcp-protocol-version": "1999-01-01" })).toBe(400);
  expect((await client.send("PUT")).statusCode).toBe(405);
  expect((await client.send("GET", { accept: "text/html" })).statusCode).toBe(406);
  expect(await status(`\uFEFF${ping}`)).toBe(200);
  await expect(startGateway(testScope(), { port: Number(new URL(rig.url).port) })).rejects.toThrow(
    "the port is in use",
  );
});
