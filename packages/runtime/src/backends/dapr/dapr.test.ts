import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { publishing, recorder, soon } from "../backend.suite.ts";
import { dapr } from "./dapr.ts";

const base = { pubsubName: "broker", stateStoreName: "store", port: 0, env: {} };

/** For the faults that a real sidecar cannot be made to show on demand. */
async function withFakeSidecar(listener: RequestListener, options = {}) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const backend = dapr({
    ...base,
    env: { DAPR_HTTP_PORT: ` ${(server.address() as AddressInfo).port}\n` },
    ...options,
  });
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await backend.close();
  });
  return backend;
}

test.each([
  [{ env: { DAPR_HTTP_PORT: "http" } }, "DAPR_HTTP_PORT must be"],
  [{ env: { APP_API_TOKEN: "secret\n" } }, "APP_API_TOKEN must be"],
  [{ port: 65_536 }, "port must be"],
  [{ inboxBatchSize: 0 }, "inboxBatchSize must"],
  [{ inboxBatchSize: 1_001 }, "inboxBatchSize must"],
  [{ messageBytesMax: 0.5 }, "messageBytesMax must"],
  [{ pubsubName: "" }, "pubsubName must"],
  [{ pubsubNameByTopic: { inbox: "" } }, "pubsubNameByTopic must"],
  [{ pubsubNameByTopic: { inbox: "broker" } }, "other than pubsubName"],
])("bad configuration is named: %j", (options, message) => {
  expect(() => dapr({ ...base, ...options })).toThrow(message);
});

test("nothing is prepared without a ready sidecar, and the error says what to do", async () => {
  const backend = await withFakeSidecar((_, response) => response.writeHead(500).end(), { sidecarWaitMs: 50 });
  const prepare = vi.fn();
  await expect(backend.register({ subscriptions: [], prepare }).start()).rejects.toThrow("set DAPR_HTTP_PORT");
  expect(prepare).not.toHaveBeenCalled();
});

test("a topic's own component reads all of its service's topics, and a topic that nobody reads is refused", async () => {
  const ready: RequestListener = (_, response) => response.writeHead(204).end();
  const backend = await withFakeSidecar(ready, { pubsubNameByTopic: { inbox: "own" } });
  const neighbour = backend.register({ subscriptions: [recorder("other")] });
  await expect(neighbour.start()).rejects.toThrow('pubsubNameByTopic names "inbox"');
  await backend.register({ subscriptions: [recorder("inbox"), recorder("dead")] }).start();
  expect(await (await fetch(`${backend.url}/dapr/subscribe`)).json()).toMatchObject([
    { topic: "other", pubsubname: "broker" },
    { topic: "inbox", pubsubname: "own" },
    { topic: "dead", pubsubname: "own" },
  ]);
});

test.each([
  [1, {}, { maxMessagesCount: 64, maxAwaitDurationMs: 5 }],
  [300, { inboxBatchSize: 8 }, { maxMessagesCount: 8, maxAwaitDurationMs: 300 }],
  [1_001, {}, { maxMessagesCount: 64, maxAwaitDurationMs: 1_000 }],
])("%i inboxes with %j are asked for as %j, and other topics one by one", async (count, options, batch) => {
  const listener: RequestListener = ({ url }, response) =>
    url === "/v1.0/metadata" ? response.end('{"id":"app"}') : response.writeHead(204).end();
  const backend = await withFakeSidecar(listener, options);
  const inboxes = Array.from({ length: count }, (_, index) => recorder(`inbox-${index}`, { isBatchable: true }));
  await backend.register({ subscriptions: [recorder("events"), ...inboxes] }).start();
  const metadata = { rawPayload: "true" };
  expect((await (await fetch(`${backend.url}/dapr/subscribe`)).json()).slice(0, 2)).toMatchObject([
    { route: "/events/events", metadata, bulkSubscribe: { enabled: true, maxMessagesCount: 1 } },
    { route: "/events/inbox-0", metadata, bulkSubscribe: { enabled: true, ...batch } },
  ]);
});

test("a stop ends the wait for the sidecar", async () => {
  const backend = await withFakeSidecar((_, response) => response.writeHead(500).end(), { sidecarWaitMs: 1e9 });
  const registration = backend.register({ subscriptions: [] });
  await Promise.all([expect(registration.start()).rejects.toMatchObject({ code: "stopped" }), registration.stop()]);
});

test.each([
  ['{"failedEntries":[{"entryId":"2"},{"entryId":"0"}]}', [0, 2]],
  ['{"failedEntries":[]}', "refused"],
  ['{"failedEntries":[{"entryId":"7"}]}', "refused"],
  ['{"errorCode":"ERR_PUBSUB_PUBLISH_MESSAGE","message":"MARKER"}', "refused"],
  ["MARKER", "refused"],
])("a bulk publish that fails with %s gives %j", async (body, expected) => {
  const { publisher } = await withFakeSidecar((_, response) => response.writeHead(500).end(body));
  const outcome = await publisher.publishAll("t", ["a", "b", "c"], publishing).catch((error) => error);
  expect(outcome.code ?? outcome).toEqual(expected);
  expect(String(outcome)).not.toContain("MARKER");
});

test("without bulk, each message is a call and fails alone", async () => {
  const listener: RequestListener = (request, response) =>
    request.on("data", (body) => response.writeHead(String(body) === "bad" ? 500 : 204).end());
  const { publisher } = await withFakeSidecar(listener, { bulk: false });
  expect(await publisher.publishAll("t", ["good", "bad", "good"], publishing)).toEqual([1]);
});

test.each([
  [16_384, ["v1.0-alpha1"]],
  [16_385, ["v1.0", "v1.0"]],
])("two messages of %i characters go to %j", async (length, expected) => {
  const apis: unknown[] = [];
  const { publisher } = await withFakeSidecar((request, response) => {
    if (request.method === "POST") apis.push(request.url?.split("/")[1]);
    request.resume().on("end", () => response.writeHead(204).end());
  });
  expect(await publisher.publishAll("t", Array(2).fill("x".repeat(length)), publishing)).toEqual([]);
  expect(apis).toEqual(expected);
});

test("hundreds of hanging publishes hold up neither state nor other publishes", async () => {
  let hanging = 0;
  const { publisher, state } = await withFakeSidecar((request, response) =>
    request.url?.includes("stuck") ? hanging++ : response.writeHead(204).end(),
  );
  for (let count = 0; count < 300; count++) publisher.publish("stuck", "m", { timeoutMs: 600_000 }).catch(() => {});
  await expect.poll(() => hanging, soon).toBe(300);
  await publisher.publish("healthy", "m", publishing);
  expect(await state.get("key")).toBeUndefined();
  await expect(publisher.publish("stuck", "m", { timeoutMs: 20 })).rejects.toMatchObject({ code: "timeout" });
});
