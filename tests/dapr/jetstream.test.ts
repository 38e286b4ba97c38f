// What docs/reference/dapr.md tells an operator of NATS JetStream.
import { dapr } from "drasi-agent-router/runtime";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import {
  cloudEvent,
  eventOfBytes,
  publishing,
  recorder,
  soon,
} from "../../packages/runtime/src/backends/backend.suite.ts";
import { freePort, startSidecar, suiteScope, testScope } from "../support/index.ts";
import { startNats } from "../support/nats.ts";

const scope = suiteScope();
let nats;
let writer;
beforeAll(async () => {
  nats = await startNats(scope);
  writer = await startSidecar(scope, { appId: "writer", components: [nats.pubsub("broker")] });
});

function backendOn(sidecar, options = {}) {
  const names = { pubsubName: "broker", stateStoreName: "unused" };
  const backend = dapr({ ...names, port: 0, daprPort: sidecar.httpPort, env: {}, ...options });
  onTestFinished(() => backend.close());
  return backend;
}

async function startReader(...subscriptions) {
  const port = await freePort();
  const sidecar = await startSidecar(testScope(), { appId: "app", appPort: port, components: [nats.pubsub("broker")] });
  await backendOn(sidecar, { port }).register({ subscriptions }).start();
  await sidecar.ready();
  return sidecar;
}

const publish = (topic, id) => backendOn(writer).publisher.publish(topic, cloudEvent(id), publishing);

test("a topic with no stream refuses a publish", async () => {
  await expect(publish("streamless", "1")).rejects.toMatchObject({ code: "refused" });
});

test("a stream drops a repeated ID, so a dead letter is lost unless its topic is in another stream", async () => {
  await nats.addStream("shared", "shared-dead");
  for (const topic of ["apart", "apart-dead"]) await nats.addStream(topic);
  const topics = ["shared", "apart"];
  const inboxes = topics.map((topic) => recorder(topic, { deadLetterTopic: `${topic}-dead` }, () => "reject"));
  await startReader(...inboxes);
  for (const [index, topic] of topics.entries()) {
    for (const id of ["1", "1"]) await publish(topic, id);
    await expect.poll(() => inboxes[index].seen, soon).toHaveLength(1);
  }
  await expect.poll(() => nats.messages("apart-dead"), soon).toEqual([cloudEvent("1")]);
  expect(await nats.messages("apart")).toEqual([cloudEvent("1")]);
  expect(await nats.messages("shared-dead")).toEqual([]);
});

test("one component cannot read two topics of one stream", async () => {
  await nats.addStream("first", "second");
  const sidecar = await startReader(recorder("first"), recorder("second"));
  await sidecar.process.waitForLine(/failed to bulk subscribe to topic (first|second): nats: subject does not match/);
});

test("replicas share a topic, and a sidecar that is killed goes on where it was", async () => {
  await nats.addStream("durable");
  const inboxes = [recorder("durable"), recorder("durable")];
  const seen = () => inboxes.flatMap((inbox) => inbox.seen).sort();
  const sidecars = [await startReader(inboxes[0]), await startReader(inboxes[1])];
  await publish("durable", "1");
  await expect.poll(seen, soon).toEqual([cloudEvent("1")]);
  for (const sidecar of sidecars) await sidecar.process.kill("SIGKILL");
  await publish("durable", "2");
  await sidecars[0].restart();
  await expect.poll(seen, soon).toContain(cloudEvent("2"));
  for (const sidecar of sidecars) expect(sidecar.process.output).not.toContain("failed to subscribe");
});

test.for(["HTTP", "gRPC"])("over %s, a message past max_payload is too large alone, and fails in bulk", async (way) => {
  await nats.addStream(way);
  const { publisher } = backendOn(writer, { daprGrpcPort: way === "gRPC" ? writer.grpcPort : undefined });
  await publisher.publish(way, eventOfBytes("fits", 2 ** 20 - 100), publishing);
  const large = eventOfBytes("large", 2 ** 20);
  await expect(publisher.publish(way, large, publishing)).rejects.toMatchObject({ code: "too_large" });
  const small = Array.from({ length: 99 }, (_, index) => cloudEvent(`${index}`));
  const failure = await publisher.publishAll(way, [...small, large], publishing).catch(({ code }) => code);
  // An outbox finds the one at fault by sending each alone.
  expect(failure).toEqual(way === "HTTP" ? [99] : "refused");
  expect(await nats.messages(way)).toHaveLength(100);
});
