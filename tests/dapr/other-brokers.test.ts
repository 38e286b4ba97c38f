import { dapr } from "drasi-agent-router/runtime";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { eventOfBytes, publishing } from "../../packages/runtime/src/backends/backend.suite.ts";
import { startSidecar, suiteScope } from "../support/index.ts";
import { type BrokerCall, type PluggableBroker, startPluggableBroker } from "../support/pluggable-broker.ts";

const KiB = 1024;
const serviceBus = "azure.servicebus.topics";
const scope = suiteScope();
const brokers: Record<string, PluggableBroker> = {};
let sidecar;

beforeAll(async () => {
  const directory = scope.directory();
  const names = ["kafka", "pulsar", "azure.eventhubs", serviceBus];
  for (const name of names) {
    brokers[name] = await startPluggableBroker(scope, { directory, name, hasBulk: name !== "pulsar" });
  }
  vi.stubEnv("DAPR_COMPONENTS_SOCKETS_FOLDER", directory);
  const components = names.map((name) => ({ name, type: `pubsub.${name}` }));
  sidecar = await startSidecar(scope, { appId: "router", components }).finally(() => vi.unstubAllEnvs());
});

const events = (count: number, bytes: number): string[] =>
  Array.from({ length: count }, (_, index) => eventOfBytes(`${index}`, bytes));

describe.each(["HTTP", "gRPC"])("with bulk over %s", (way) => {
  function publisherTo(pubsubName: string) {
    const ports = { daprPort: sidecar.httpPort, daprGrpcPort: way === "gRPC" ? sidecar.grpcPort : undefined };
    const backend = dapr({ pubsubName, stateStoreName: "unused", port: 0, env: {}, ...ports });
    scope.defer(() => backend.close());
    const broker = brokers[pubsubName];
    broker.calls.length = 0;
    return { publisher: backend.publisher, broker };
  }

  // Each reads the key where Dapr's component of that type does.
  const ofCall = ({ metadata, entries }: BrokerCall) => entries.map(() => metadata.partitionKey);
  const ofEntries = ({ entries }: BrokerCall) => entries.map(({ metadata }) => metadata?.partitionKey);
  test.each([
    ["kafka", ofCall],
    ["pulsar", ofCall],
    ["azure.eventhubs", ofEntries],
  ])("%s is given the topic as each message's partition key", async (name, keysOfBulk) => {
    const { publisher, broker } = publisherTo(name);
    const topic = "inbox&é=1+2";
    await publisher.publish(topic, eventOfBytes("alone", 200), publishing);
    expect(await publisher.publishAll(topic, events(3, 200), publishing)).toEqual([]);
    const [single, ...bulk] = broker.calls;
    expect([...ofCall(single), ...bulk.flatMap(keysOfBulk)]).toEqual(Array(4).fill(topic));
  });

  test("Service Bus gets a megabyte whole and in order, in calls under 128 KiB, and refuses only a message past 256", async () => {
    const { publisher, broker } = publisherTo(serviceBus);
    broker.takes = ({ entries }) =>
      entries.reduce((sum, { event }) => sum + Buffer.byteLength(event) + 200, 0) <=
      (entries.length > 1 ? 128 : 256) * KiB;
    const sent = events(1_000, 800).with(500, eventOfBytes("large", 200 * KiB));
    expect(await publisher.publishAll("t", sent, publishing)).toEqual([]);
    expect(broker.calls.flatMap(({ entries }) => entries.map(({ event }) => event))).toEqual(sent);
    expect(broker.calls.length).toBeLessThan(15);
    const tooLarge = publisher.publish("t", eventOfBytes("1", 256 * KiB), publishing);
    await expect(tooLarge).rejects.toMatchObject({ code: "too_large" });
  });
});
