// What needs no agent. `tests/local/webhook.test.ts` has the rest.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { JsonNumber } from "@drasi-agent-router/contracts";
import { ConfigError } from "@drasi-agent-router/runtime";
import { recordingLogger } from "@drasi-agent-router/runtime/testing";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test, vi } from "vitest";
import { providerFaultOf } from "../run/provider-errors.ts";
import { isGiveUp } from "../run/verdicts.ts";
import { webhook } from "./webhook.ts";

const key = Buffer.alloc(32, "signing key").toString("base64");
const secret = `whsec_${key}`;
const wakeOf = (fields = {}) => ({
  routerId: "shop/router",
  queryId: "parcels",
  instructions: "Tell the depot.",
  idempotencyKey: "key-of-the-wake",
  changes: [{ eventId: "e1", idempotencyKey: "key-of-the-change", op: "i", after: { id: 1 } }],
  attempt: 1,
  signal: new AbortController().signal,
  report: vi.fn(),
  ...fields,
});

/** Every part of its URL that may be a secret holds the word "private", which no error or log line may. */
async function receiver(answer) {
  const [requests, log] = [[], recordingLogger()];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, headers: request.headers, body: await text(request) });
    answer(response);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const url = `http://private-user:private%40word@127.0.0.1:${server.address().port}/private-path?code=private`;
  const handler = webhook({ url, secret, log });
  const post = async (wake = wakeOf()) => {
    const error = await handler(wake).catch((thrown) => thrown);
    const told = inspect([error, log.lines], { depth: null, showHidden: true });
    expect(told).not.toMatch(/private[-%@]|=private/);
    expect(told).not.toContain(key);
    return error;
  };
  return { server, requests, log, post };
}
const answering = (status, body = "private-text", headers = {}) =>
  receiver((response) => response.writeHead(status, headers).end(body));

test("a wake is posted whole, with every digit, and signed under its key", async () => {
  const { post, requests } = await answering(204);
  const after = {
    id: 9007199254740993n,
    total: new JsonNumber("0.12345678901234567890"),
    at: new Date(0),
    name: "Zoë",
  };
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const changes = [{ eventId: "e1", idempotencyKey: "k1", op: "i", after }];
  expect(await post(wakeOf({ changes, traceparent, spendLeft: { tokens: 500 } }))).toBeUndefined();
  const [{ url, headers, body }] = requests;
  expect(body).toBe(
    '{"routerId":"shop/router","queryId":"parcels","idempotencyKey":"key-of-the-wake","attempt":1,' +
      '"instructions":"Tell the depot.","changes":[{"eventId":"e1","idempotencyKey":"k1","op":"i","after":' +
      '{"id":9007199254740993,"total":0.12345678901234567890,"at":"1970-01-01T00:00:00.000Z","name":"Zoë"}}],' +
      '"spendLeft":{"tokens":500}}',
  );
  expect(url).toBe("/private-path?code=private");
  expect(headers).toMatchObject({
    "content-type": "application/json",
    "webhook-id": "key-of-the-wake",
    authorization: `Basic ${btoa("private-user:private@word")}`,
    traceparent,
  });
  expect(new Webhook(secret).verify(body, headers).queryId).toBe("parcels");
  expect(() => new Webhook(secret).verify(body.replace("993", "992"), headers)).toThrow("No matching signature");
});

test.each([400, 413, 422])("%i gives up", async (status) => {
  const error = await (await answering(status)).post();
  expect([isGiveUp(error), error.reason]).toEqual([true, `The webhook answered ${status}.`]);
});

test.each([304, 401, 403, 404, 408, 409, 410, 429, 500, 503])("%i is an outage, and says how long", async (status) => {
  const error = await (await answering(status, "private-text", { "retry-after": "90", "x-a": "private-a" })).post();
  expect(error.message).toContain(`The webhook answered ${status}.`);
  const kind = status === 429 ? "rate_limited" : "unavailable";
  expect(providerFaultOf(error, 0)).toEqual({ kind, retryAfterMs: 90_000 });
});

test.each([301, 302, 303, 307, 308])("a %i redirect is not followed", async (status) => {
  const { post, requests } = await answering(status, "", { location: "/private-elsewhere" });
  const error = await post();
  expect([requests.length, providerFaultOf(error, 0)]).toEqual([1, { kind: "unavailable" }]);
  expect(error.message).toContain("A redirect is not followed");
});

test("a receiver that hangs up may have spent, and one that refuses the connection has not", async () => {
  const { post, server } = await receiver((response) => response.destroy());
  const [cut, refused] = [wakeOf(), wakeOf()];
  expect(providerFaultOf(await post(cut), 0)).toEqual({ kind: "unavailable" });
  await once(server.close(), "close");
  const error = await post(refused);
  expect([error.message, providerFaultOf(error, 0)]).toEqual([
    expect.stringContaining("ECONNREFUSED"),
    { kind: "unavailable" },
  ]);
  expect([cut.report.mock.calls, refused.report.mock.calls]).toEqual([[], [[{ tokens: 0, cost: 0 }]]]);
});

test.each([200, 422, 500])("an answer of %i may report spend", async (status) => {
  const wake = wakeOf();
  await (await answering(status, '{"reply":"private-text","spend":{"tokens":12,"cost":0.000000007}}')).post(wake);
  expect(wake.report.mock.calls).toEqual([[{ tokens: 12, cost: 7e-9 }]]);
});

const padded = (bytes) => '{"spend":{"tokens":3}}'.padEnd(bytes);
const malformed = ['{"tokens":-1}', '{"tokens":1.5}', '{"cost":"private-1"}', '{"cost":1e999}', '{"private-a":1}', "7"];

test.each([
  ...["", "OK", "null", "{}", '{"spend":null}'].map((body) => ({ body, reports: [], warnings: 0 })),
  ...malformed.map((spend) => ({ body: `{"spend":${spend}}`, reports: [], warnings: 1 })),
  { body: '{"spend":{"tokens":3,"cost":null}}', reports: [{ tokens: 3 }], warnings: 0 },
  { body: padded(65_536), reports: [{ tokens: 3 }], warnings: 0 },
  { body: padded(65_537), reports: [], warnings: 1 },
])("a 200 finishes the wake whatever its body: $body", async ({ body, reports, warnings }) => {
  const [{ post, log }, wake] = [await answering(200, body), wakeOf()];
  expect(await post(wake)).toBeUndefined();
  expect([wake.report.mock.calls.flat(), log.lines.length]).toStrictEqual([reports, warnings]);
});

test("an answer that never ends is hung up on", async () => {
  let closed;
  const { post, log } = await receiver((response) => {
    closed = once(response, "close");
    const write = () => response.write("x".repeat(100_000));
    response.on("drain", write);
    write();
  });
  expect(await post()).toBeUndefined();
  await closed;
  expect(log.lines).toMatchObject([{ fields: { problem: "The answer is over 65536 bytes." } }]);
});

test("a 200 whose body is cut short still finishes the wake", async () => {
  const { post, log } = await receiver((response) => response.write('{"spend":', () => response.socket.end()));
  expect(await post()).toBeUndefined();
  expect(log.lines).toMatchObject([{ fields: { problem: "The answer was cut short." } }]);
});

test.each([
  ["AbortError", undefined],
  ["TimeoutError", "WebhookError"],
])("the signal's %s ends the request", async (name, thrown = name) => {
  const controller = new AbortController();
  let closed;
  const { post, requests } = await receiver((response) => {
    closed = once(response, "close");
    controller.abort(new DOMException("Stop.", name));
  });
  const wake = wakeOf({ signal: controller.signal });
  expect((await post(wake)).name).toBe(thrown);
  await closed;
  expect([(await post(wake)).name, requests.length]).toEqual([thrown, 1]);
});

test("a row that is not JSON gives up with its column named, and is not posted", async () => {
  const { post, requests } = await answering(200);
  const error = await post(wakeOf({ changes: [{ eventId: "e1", op: "i", after: { tags: new Set() } }] }));
  expect([error.reason, requests]).toEqual([expect.stringContaining("/changes/0/after/tags"), []]);
});

test.each([
  ...[undefined, "", "private-host/a", "ftp://private-host/", 7].map((url) => [{ url }, "url: must be an http"]),
  ...[undefined, "", "whsec_", "private-word".repeat(4), btoa("x".repeat(23))].map((secret) => [
    { secret },
    "secret: must be at least 24 random bytes",
  ]),
  [{ log: console.log }, "log: must be a logger"],
  [{ secrets: [secret] }, 'Unrecognized key: "secrets"'],
])("%j is refused at once", (options, message) => {
  const make = () => webhook({ url: new URL("https://127.0.0.1/"), secret: btoa("x".repeat(24)), ...options });
  expect(make).toThrow(ConfigError);
  expect(make).toThrow(message);
  expect(make).not.toThrow(/private/);
});

test.each([
  [401, 1],
  [307, 1],
  [500, 0],
])("an answer of %i with no spend makes %i reports of nothing spent", async (status, count) => {
  const wake = wakeOf();
  await (await answering(status)).post(wake);
  expect(wake.report.mock.calls).toEqual(Array(count).fill([{ tokens: 0, cost: 0 }]));
});

test("a resume is posted with its outcome", async () => {
  const { post, requests } = await answering(200);
  const resumed = { id: "a", outcome: "approved", action: { refund: 1 }, by: "on-call", changes: [] };
  await post(wakeOf(resumed));
  expect(JSON.parse(requests[0].body)).toMatchObject(resumed);
});
