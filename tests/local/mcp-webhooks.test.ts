import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { expect, test, vi } from "vitest";
import { readGatewaySettings } from "../../apps/mcp-reaction/src/gateway/environment.ts";
import { eventually, testScope } from "../support/index.ts";
import { idsOf, LiveReaction, tokens } from "../support/live-reaction.ts";

const webhook = { name: "q", delivery: "webhook" };
const kept = { q: { history: "1d" } };
const secret = `whsec_${"A".repeat(32)}`;

/** For a request by hand. The endpoint answers its challenge. */
function subscriptionOf({ endpoint }) {
  const { handler } = endpoint;
  endpoint.handler = async (request) => {
    const { challenge } = await request.clone().json();
    return challenge ? Response.json({ challenge }) : handler(request);
  };
  return { name: "q", delivery: { mode: "webhook", url: `${endpoint.origin}/by-hand`, secret } };
}

const storedNames = async ({ backend }) =>
  JSON.parse((await backend.state.get("drasi-mcp-reaction:webhooks")).value).content.names;

test("a subscription goes on after a restart with no word from its client, and sends what was not answered", async () => {
  const live = await LiveReaction.start(kept);
  const heard = await (await live.connect()).follow(webhook);
  await live.insert("q", 1);
  await eventually(() => heard.events.length === 1);
  live.endpoint.statusFor = () => 500;
  await live.insert("q", 2);
  await eventually(() => live.endpoint.bodies.length === 3);
  live.endpoint.statusFor = () => undefined;
  await live.restart();
  await live.insert("q", 3);
  await eventually(() => heard.events.length === 3);
  const sent = live.endpoint.bodies.map(({ type, data }) => type ?? data.after.id);
  expect([sent.slice(0, 3), sent.slice(3).sort(), heard.gaps]).toEqual([["verification", 1, 2], [2, 3], 0]);

  await live.call("events/unsubscribe", { name: "q", delivery: { url: `${live.endpoint.origin}/hook` } });
  expect(await storedNames(live)).toEqual([]);
});

test("an event that could not be delivered is told as a gap, even by the next process", async () => {
  const live = await LiveReaction.start(kept);
  const heard = await (await live.connect()).follow(webhook);
  live.endpoint.statusFor = ({ type }) => (type === "gap" ? 500 : undefined);
  await live.emit("q", [{ after: { id: 1, note: "x".repeat(256 * 1024) } }]);
  await eventually(() => live.endpoint.bodies.some(({ type }) => type === "gap"));
  live.endpoint.statusFor = () => undefined;
  await live.restart();
  await eventually(() => heard.gaps === 1);
  await live.emit("q", [{ after: { id: 2, note: "x".repeat(255 * 1024) } }]);
  await eventually(() => heard.events.length === 1);
  expect(idsOf(heard)).toEqual([2]);
});

test("a retry leaves out a row that has been forgotten since, and tells of a gap", async () => {
  const live = await LiveReaction.start(kept);
  const heard = await (await live.connect()).follow(webhook);
  live.endpoint.statusFor = () => 500;
  await live.insert("q", 7, 8);
  await eventually(() => live.endpoint.bodies.length === 3);
  await live.forget("q", { id: 7 });
  live.endpoint.statusFor = () => undefined;
  await eventually(() => heard.gaps === 1);
  expect(live.endpoint.bodies.slice(3).map(({ type, data }) => type ?? data.after.id)).toEqual([8, "gap"]);
});

test("a subscription that is not refreshed ends, and a restart does not lengthen its life", async () => {
  const live = await LiveReaction.start(kept, { gateway: { webhookTtlMs: 3_000 } });
  expect(await live.call("events/subscribe", subscriptionOf(live))).toMatchObject({ truncated: false });
  live.endpoint.statusFor = () => 200;
  await live.restart({});
  await eventually(async () => {
    // Each change makes the subscription look at its record.
    await live.insert("q", 1);
    return (await storedNames(live)).length === 0;
  });
  expect(live.log.lines.filter(({ fields }) => fields.audit === "expire")).toHaveLength(1);
});

test("while the store is down a subscribe fails in plain words, and after it events go on", async () => {
  const live = await LiveReaction.start(kept);
  const heard = await (await live.connect()).follow(webhook);
  const failing = vi.spyOn(live.backend.state, "put").mockRejectedValue(new Error("Down."));
  const refused = await live.call("events/subscribe", subscriptionOf(live));
  expect(refused.message).toBe("The subscription could not be stored. Try again.");
  const inserting = live.insert("q", 1);
  await eventually(() => live.log.lines.some(({ message }) => message.includes("Trying again")));
  expect(heard.events).toEqual([]);
  failing.mockRestore();
  await inserting;
  await eventually(() => heard.events.length === 1);
  expect([await storedNames(live), heard.gaps]).toEqual([[expect.any(String)], 0]);
});

test("a subscription does not outlive its token", async () => {
  const live = await LiveReaction.start(kept);
  await (await live.connect()).follow(webhook);
  expect(await storedNames(live)).toHaveLength(1);
  await live.restart({ gateway: { auth: { tokens: { ann: `${tokens.ann}-new` } } } });
  expect(await storedNames(live)).toEqual([]);
});

test("with JWTs, a subscription keeps its scopes across a restart, and is granted until the token expires", async () => {
  const [issuer, audience, pair] = ["https://issuer.test", "https://reaction.test/", await generateKeyPair("ES256")];
  const keys = JSON.stringify({ keys: [await exportJWK(pair.publicKey)] });
  const server = createServer((_, response) => response.end(keys));
  await once(server.listen(0, "127.0.0.1"), "listening");
  testScope().defer(() => server.close().closeAllConnections());
  const jwt = { issuer, audience, jwksUrl: `http://127.0.0.1:${server.address().port}/` };
  const live = await LiveReaction.start({ q: { history: "1d", allow: ["scope:hr"] } }, { gateway: { auth: { jwt } } });
  const exp = Math.floor(Date.now() / 1000) + 600;
  const claims = { iss: issuer, aud: audience, sub: "ann", scope: "hr", exp };
  const token = await new SignJWT(claims).setProtectedHeader({ alg: "ES256" }).sign(pair.privateKey);
  const heard = await (await live.connect({ token })).follow(webhook);
  await live.restart();
  await live.insert("q", 1);
  await eventually(() => heard.events.length === 1);
  const stored = await live.backend.state.get(`drasi-mcp-reaction:webhooks:${(await storedNames(live))[0]}`);
  expect(Math.abs(JSON.parse(stored.value).record.expiresAt - exp * 1000)).toBeLessThan(30_000);
});

test("a webhook needs a principal", async () => {
  const live = await LiveReaction.start(kept, { gateway: { auth: undefined } });
  expect((await live.call("events/list", {})).events[0].delivery).toEqual(["poll", "push"]);
  expect(await live.call("events/subscribe", subscriptionOf(live))).toMatchObject({ code: -32024 });
  expect(live.endpoint.connections).toBe(0);
});

test("an endpoint on loopback is not called unless its origin is trusted", async () => {
  const live = await LiveReaction.start(kept, { gateway: { webhookTrustedOrigins: [] } });
  const { origin } = live.endpoint;
  const subscribe = async (webhookUrl) => (await live.connect({ webhookUrl })).follow(webhook);
  await expect(subscribe(origin)).rejects.toMatchObject({ kind: "invalidParams" });
  await expect(subscribe(origin.replace("http:", "https:"))).rejects.toMatchObject({ kind: "callbackEndpointError" });
  expect(live.endpoint.connections).toBe(0);
});

test("trusted origins are whole origins", () => {
  const read = (text) => readGatewaySettings({ MCP_WEBHOOK_TRUSTED_ORIGINS: text }).webhookTrustedOrigins;
  expect(read("HTTP://127.0.0.1:9000/, https://hooks.test:443")).toEqual([
    "http://127.0.0.1:9000",
    "https://hooks.test",
  ]);
  for (const text of ["*", "127.0.0.1:9000", "https://*.test", "https://hooks.test/one"]) {
    expect(() => read(text)).toThrow("MCP_WEBHOOK_TRUSTED_ORIGINS must hold whole origins");
  }
});
