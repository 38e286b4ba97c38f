import { expect, test } from "vitest";
import { backendSuite, mcpRoute } from "../backend.suite.ts";
import { ownBrokerSuite } from "../own-broker.suite.ts";
import { memory } from "./memory.ts";

backendSuite(memory);
ownBrokerSuite(memory);

test("calls reach the router that shares the backend", async () => {
  const backend = memory();
  await backend.register({ subscriptions: [], routes: [mcpRoute((params) => params)] }).start();
  const result = await backend.callRouter({ routerId: "a/b", tool: "echo", arguments: { n: 1 }, timeoutMs: 10_000 });
  expect(result.structuredContent).toMatchObject({ name: "echo", arguments: { n: 1 } });
});
