import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { publishing } from "../backend.suite.ts";
import { DaprPublisher } from "./publisher.ts";

const KiB = 1024;
const serviceBus = "pubsub.azure.servicebus.topics";

/** The tests' build of Dapr lacks most brokers. This answers as Dapr does for a component of that type. */
async function brokerOfType(type: string, messageBytesMax?: number) {
  const broker = { metadataStatus: 200, lookups: 0, calls: [] as string[][], takes: (_call: string[]) => true };
  async function answer(request: IncomingMessage, response: ServerResponse) {
    const body = await text(request);
    if (request.url === "/v1.0/metadata") {
      broker.lookups++;
      const components = broker.metadataStatus === 200 ? [{ name: "broker", type }] : undefined;
      return response.writeHead(broker.metadataStatus).end(JSON.stringify({ components }));
    }
    const isBulk = request.url?.includes("/bulk/");
    const call = isBulk ? (JSON.parse(body) as { event: string }[]).map(({ event }) => event) : [body];
    if (!broker.takes(call)) return response.writeHead(500).end('{"errorCode":"ERR_PUBSUB_PUBLISH_MESSAGE"}');
    broker.calls.push(call);
    return response.writeHead(204).end();
  }
  const server = createServer((request, response) => void answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const publisher = new DaprPublisher({ origin, headers: {} }, "broker", true, messageBytesMax);
  onTestFinished(async () => {
    await publisher.close();
    server.close();
  });
  return { broker, publisher };
}

/** With 200 bytes for each message's AMQP envelope. */
const fitsServiceBus = (call: string[]): boolean =>
  call.reduce((sum, message) => sum + Buffer.byteLength(message) + 200, 0) <= (call.length > 1 ? 128 : 256) * KiB;
const numbered = (count: number, length: number): string[] =>
  Array.from({ length: count }, (_, index) => `${index}`.padEnd(length));

test("Service Bus gets every message once and in order, in calls that it takes", async () => {
  const { broker, publisher } = await brokerOfType(serviceBus);
  broker.takes = fitsServiceBus;
  const message = fc.tuple(fc.constantFrom("a", "注", "🚚"), fc.constantFrom(1, 700, 9_000));
  const property = fc.asyncProperty(
    fc.array(message, { minLength: 20, maxLength: 60 }),
    fc.nat(20),
    async (all, at) => {
      const messages = all.map(([character, count], index) => index + character.repeat(count));
      messages.splice(at, 0, "x".repeat(200 * KiB), ...numbered(400, 1));
      broker.calls = [];
      expect(await publisher.publishAll("t", messages, publishing)).toEqual([]);
      expect(broker.calls.flat()).toEqual(messages);
      expect(broker.calls.length).toBeLessThan(messages.length / 10);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 8 });
  expect(broker.lookups).toBe(1);
});

test("when one of its calls fails, exactly what was not published is reported, and nothing overtakes it", async () => {
  const { broker, publisher } = await brokerOfType(serviceBus);
  const messages = numbered(1_000, 700);
  broker.takes = (call) => !call.includes(messages[500] as string);
  const failed = await publisher.publishAll("t", messages, publishing);
  expect(failed[0]).toBeGreaterThan(0);
  expect([...broker.calls.flat(), ...failed.map((index) => messages[index])]).toEqual(messages);
  broker.takes = () => false;
  await expect(publisher.publishAll("t", messages, publishing)).rejects.toMatchObject({ code: "refused" });
});

test.each([
  [403, 1],
  [500, 2],
])("publishing goes on when the metadata API answers %i, and asks %i times in two calls", async (status, lookups) => {
  const { broker, publisher } = await brokerOfType("pubsub.redis");
  broker.metadataStatus = status;
  for (const _ of "12") expect(await publisher.publishAll("t", numbered(1_000, 700), publishing)).toEqual([]);
  expect([broker.calls.length, broker.lookups]).toEqual([2, lookups]);
});

test.each([
  [serviceBus, undefined, 250 * KiB, "refused"],
  [serviceBus, undefined, 256 * KiB, "too_large"],
  [serviceBus, 1024 * KiB, 256 * KiB, "refused"],
  ["pubsub.kafka", undefined, 1_000_000, "too_large"],
  ["pubsub.kafka", 2 * KiB, 2 * KiB, "too_large"],
  ["pubsub.redis", undefined, 3_000_000, "refused"],
  ["pubsub.other", undefined, 3_000_000, "refused"],
  ["pubsub.other", 64 * KiB, 64 * KiB, "too_large"],
])("%s, with the limit %s, that refuses %i bytes gives %s", async (type, limit, bytes, code) => {
  const { broker, publisher } = await brokerOfType(type, limit);
  const message = "é".repeat(bytes / 2);
  // The limit explains a refusal, and never causes one.
  await publisher.publish("t", message, publishing);
  broker.takes = () => false;
  await expect(publisher.publish("t", message, publishing)).rejects.toMatchObject({ code });
});
