import { expect, test } from "vitest";
import { recorder } from "./backend.suite.ts";
import { numbered } from "./own-broker.suite.ts";
import { type Sink, ServiceHost } from "./service-host.ts";

test("each of 4,000 services costs the host as many calls as each of 10", async () => {
  async function callsForEach(count: number): Promise<number> {
    let calls = 0;
    const sinks: Sink[] = [];
    const host = new ServiceHost({
      topicKey: ({ topic }) => (calls++, topic),
      consume: (sink) => (sinks.push(sink), () => {}),
    });
    const registrations = numbered(count).map((topic) =>
      host.register({ subscriptions: [recorder(topic)], isHealthy: () => ++calls > 0 }),
    );
    await Promise.all(registrations.map((registration) => registration.start()));
    expect(sinks.filter((sink) => sink.isOpen())).toHaveLength(count);
    await host.close();
    return calls / count;
  }
  expect(await callsForEach(4_000)).toBe(await callsForEach(10));
});

test("a stopped service's topics are free again, those that it added later too", async () => {
  const host = new ServiceHost({ consume: () => () => {} });
  const registration = host.register({ subscriptions: [recorder("first")] });
  await registration.start();
  registration.subscribe(recorder("later"));
  const sameTopics = { subscriptions: [recorder("later", { route: "/a" }), recorder("first", { route: "/b" })] };
  expect(() => host.register(sameTopics)).toThrow('The topic "later" is already taken');
  await registration.stop();
  expect(() => host.register(sameTopics)).not.toThrow();
});
