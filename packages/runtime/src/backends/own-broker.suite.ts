import { expect, test } from "vitest";
import type { Subscription } from "../ports/messaging.ts";
import { closing, type Open, publishing, recorder, soon } from "./backend.suite.ts";

export const numbered = (count: number): string[] => Array.from({ length: count }, (_, index) => `${index}`);

/** For the brokers that are ours, which can hold back one topic and not another. */
export function ownBrokerSuite(open: Open): void {
  test("an unhealthy service's messages wait, and its neighbour's do not", async () => {
    let isHealthy = false;
    const [held, neighbour] = [recorder("held"), recorder("neighbour")];
    const backend = await closing(open)({ subscriptions: [held], isHealthy: () => isHealthy });
    await backend.register({ subscriptions: [neighbour] }).start();
    for (const topic of ["held", "neighbour"]) await backend.publisher.publishAll(topic, numbered(100), publishing);
    await expect.poll(() => neighbour.seen, soon).toEqual(numbered(100));
    expect(held.seen).toEqual([]);
    isHealthy = true;
    await expect.poll(() => held.seen, soon).toEqual(numbered(100));
  });

  test("messages that a full service sends back keep their order, and use no attempt", async () => {
    const taken: string[] = [];
    let room = 0;
    const handle: Subscription["handle"] = async ({ body }) =>
      room === 0 ? "retry" : (room--, taken.push(body.toString()), "accept");
    const inbox = recorder("topic", { deadLetterTopic: "dead", handle });
    const { publisher } = await closing(open)({ subscriptions: [inbox], isHealthy: () => room > 0 });
    await publisher.publishAll("topic", numbered(12), publishing);
    for (let count = 1; count <= 12; count++) {
      room = 1;
      await expect.poll(() => taken, soon).toEqual(numbered(count));
    }
  });
}
