// What needs no sidecar. `tests/dapr/workflow.test.ts` has the rest.
import { once } from "node:events";
import { createServer } from "node:net";
import { DaprWorkflowClient, WorkflowRuntimeStatus } from "@dapr/dapr";
import { silentLogger } from "@drasi-agent-router/runtime";
import { expect, onTestFinished, test } from "vitest";
import { providerFaultOf } from "../run/provider-errors.ts";
import { wakePrompt } from "../tools/wake-prompt.ts";
import { readWorkflowInput, workflowHandler } from "./dapr-workflow.ts";

const wakeOf = (after, signal = new AbortController().signal) => ({
  routerId: "shop/router",
  queryId: "parcels",
  instructions: "Tell the depot.",
  idempotencyKey: "key-of-the-wake",
  changes: [{ eventId: "e1", idempotencyKey: "key-of-the-change", op: "i", after }],
  attempt: 1,
  signal,
});

/** Gives the input with which the workflow was started. */
async function inputOf(wake) {
  let input;
  const client = {
    scheduleNewWorkflow: async (_, text) => (input = text),
    getWorkflowState: async () => input && { runtimeStatus: WorkflowRuntimeStatus.COMPLETED },
  };
  await workflowHandler({ client, workflow: "onParcels", pollMs: 1 })(wake);
  return readWorkflowInput(input);
}

test("a workflow is given each change's idempotencyKey, and its model is not", async () => {
  const input = await inputOf(wakeOf({ id: 1 }));
  expect(input.changes).toEqual([{ eventId: "e1", idempotencyKey: "key-of-the-change", op: "i", after: { id: 1 } }]);
  expect(wakePrompt(input).text).toContain('"eventId":"e1"');
  expect(wakePrompt(input).text).not.toMatch(/key-of-the|idempotency/i);
});

test("a Date reaches a workflow as ISO 8601, and what is not JSON gives up with its column named", async () => {
  expect((await inputOf(wakeOf({ at: new Date(0) }))).changes[0].after).toEqual({ at: "1970-01-01T00:00:00.000Z" });
  await expect(inputOf(wakeOf({ tags: new Set() }))).rejects.toMatchObject({
    name: "GiveUp",
    reason: expect.stringContaining("/changes/0/after/tags holds an object of class Set"),
  });
});

test("a sidecar that is down is an outage, to the handler and to whoever calls Dapr's client", async () => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const daprPort = String(server.address().port);
  await once(server.close(), "close");
  const client = new DaprWorkflowClient({ daprHost: "127.0.0.1", daprPort });
  onTestFinished(() => client.stop());
  const onWake = workflowHandler({ client, workflow: "onParcels", callTimeoutMs: 200, log: silentLogger });
  const errors = [
    await client.getWorkflowState("id", true).catch((error) => error),
    await onWake(wakeOf({ id: 1 }, AbortSignal.timeout(50))).catch((error) => error),
  ];
  expect(errors.map((error) => [error.code, providerFaultOf(error, 0)])).toEqual([
    [14, { kind: "unavailable" }],
    ["unavailable", { kind: "unavailable" }],
  ]);
});
