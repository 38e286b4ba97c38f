import { DaprWorkflowClient, WorkflowRuntime } from "@dapr/dapr";
import { readWorkflowInput, workflowHandler } from "drasi-agent-router/adapters/dapr-workflow";
import { createAgent } from "drasi-agent-router/consumer";
import { createRouter } from "drasi-agent-router/router";
import { encodeJson } from "@drasi-agent-router/contracts";
import { packChanges, resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { silentLogger } from "@drasi-agent-router/runtime";
import { memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { runPage } from "../support/doc-code.ts";
import { eventually, startPlacement, startSidecar, suiteScope, testScope } from "../support/index.ts";
import { gate, never, queries, range, routerId, subscriber } from "../support/rig.ts";

const scope = suiteScope();
/** Each run of the workflow's first activity. */
const runs = [];
const runsOf = (id) => runs.filter(({ idempotencyKey }) => idempotencyKey === id);
let client;

async function* onParcels(context, input) {
  yield context.callActivity("note", input);
  const rows = readWorkflowInput(input).changes.map(({ after }) => after);
  if (rows.some((row) => row.fails)) throw new Error("It failed.");
  if (rows.some((row) => row.waits)) yield context.waitForExternalEvent("go");
}

// Two replicas' sidecars, so that placement puts some instances on the one that the client does not talk to.
beforeAll(async () => {
  const placement = await startPlacement(scope);
  // Dapr warns against Redis for actors, since it cannot roll back.
  const metadata = { connectionString: join(scope.directory(), "actors.db"), actorStateStore: "true" };
  const components = [{ name: "actors", type: "state.sqlite", metadata }];
  for (const _ of range(2)) {
    const sidecar = await startSidecar(scope, { appId: "depot", components, placement });
    const address = { daprHost: "127.0.0.1", daprPort: `${sidecar.grpcPort}` };
    const runtime = new WorkflowRuntime(address)
      .registerWorkflow(onParcels)
      .registerActivityWithName("note", (_context, input) => void runs.push(readWorkflowInput(input)));
    await runtime.start();
    scope.defer(() => runtime.stop());
    await sidecar.process.waitForLine(/placement tables updated/i);
    client ??= new DaprWorkflowClient(address);
  }
  scope.defer(() => client.stop());
});

const handler = (options = {}) => workflowHandler({ client, workflow: "onParcels", pollMs: 100, ...options });

function wakeOf(after, signal = new AbortController().signal) {
  const changes = [{ eventId: "e", op: "i", after }];
  return { routerId, queryId: "parcels", instructions: "", changes, idempotencyKey: randomUUID(), attempt: 1, signal };
}

/** The real client, with some of its calls replaced. */
const clientWith = (calls) => ({
  getWorkflowState: (...args) => client.getWorkflowState(...args),
  scheduleNewWorkflow: (...args) => client.scheduleNewWorkflow(...args),
  terminateWorkflow: (...args) => client.terminateWorkflow(...args),
  ...calls,
});

/** A router and agents in simulated processes, on real time, whose wakes are real workflows. */
async function agents(subscription = {}) {
  const world = memoryWorld();
  const instructions = randomUUID();
  const router = createRouter({ routerId, backend: world.backend(), queries });
  await router.start();
  onTestFinished(() => router.stop());
  let sequence = 0;
  return {
    runs: () => runs.filter((run) => run.instructions === instructions),
    start: async (options = {}) => {
      const backend = world.backend();
      const subscriptions = { parcels: { instructions, ...subscription } };
      const common = { routerId, subscriber, backend, subscriptions, log: silentLogger, leaseMs: 2_000 };
      const agent = createAgent({ ...common, onWake: handler(), ...options });
      onTestFinished(() => backend.crash());
      await agent.start();
      return Object.assign(agent, { backend });
    },
    emit: async (...rows) => {
      const changes = rows.map((row) => ({ after: encodeJson(row) }));
      const json = packChanges({ queryId: "parcels", sequence: ++sequence, sourceTimeMs: Date.now(), changes });
      const message = wrapPackedEvent({ id: randomUUID(), queryId: "parcels", json });
      await world.publisher.publish(resultsTopic("parcels"), message, { timeoutMs: 1_000 });
    },
  };
}

const counted = (agent, counts) =>
  expect.poll(async () => (await agent.status()).counts, { timeout: 90_000 }).toMatchObject(counts);

async function deadLetters(agent) {
  const letters = [];
  for await (const letter of agent.deadLetters()) letters.push(letter);
  return letters;
}

test("bad options are named", () => {
  expect(() => handler({ client: undefined })).toThrow("client: must be a DaprWorkflowClient");
  expect(() => handler({ workflow: onParcels })).toThrow("workflowHandler: workflow: ");
});

test("a finished workflow is not run again, though Dapr would run it, and its rows keep every digit", async () => {
  const row = { id: 9007199254740993n, note: 'é "<&>\n' };
  const wakes = range(8).map(() => wakeOf(row));
  // One at a time: on Dapr 1.14, many starts at once over two sidecars can stall for many seconds.
  for (const wake of [...wakes, ...wakes]) await handler()(wake);
  for (const { signal: _signal, attempt: _attempt, ...wake } of wakes) {
    expect(runsOf(wake.idempotencyKey)).toEqual([wake]);
  }
  const [first] = runsOf(wakes[0].idempotencyKey);
  await client.scheduleNewWorkflow("onParcels", encodeJson(first), first.idempotencyKey);
  await eventually(() => runsOf(first.idempotencyKey).length === 2);
});

test("a crash between a workflow's end and the journal's write does not run it again", async () => {
  const { start, emit, runs } = await agents();
  const crashed = gate();
  const first = await start({
    onWake: (wake) => handler()(wake).then(() => crashed.open(first.backend.crash())),
  });
  await emit({ id: 1 });
  await crashed;
  const second = await start();
  expect(await second.status()).toMatchObject({ waiting: 1, counts: { handled: 0 } });
  await counted(second, { handled: 1 });
  expect(runs()).toHaveLength(1);
});

test("a running workflow outlives stop(), is joined, and holds its key until it ends", async () => {
  const { start, emit, runs } = await agents({ key: ["id"] });
  const options = { pacing: { batchSize: 1 } };
  const first = await start(options);
  await emit({ id: 1, waits: true });
  const { idempotencyKey } = await eventually(() => runs()[0]);
  await first.stop({ graceMs: 0 });
  const second = await start(options);
  await emit({ id: 1 }, { id: 2 });
  await counted(second, { handled: 1 });
  const ids = () => runs().map(({ changes }) => changes[0].after.id);
  expect([ids(), (await second.status()).running]).toEqual([[1, 2], 1]);
  await client.raiseEvent(idempotencyKey, "go", null);
  await counted(second, { handled: 3 });
  expect(ids()).toEqual([1, 2, 1]);
});

test("a failed workflow's batch is halved, and only the bad change is a dead letter", async () => {
  const { start, emit, runs } = await agents();
  const agent = await start();
  await emit({ id: 1 }, { id: 2, fails: true });
  await counted(agent, { handled: 1, dead: 1 });
  expect(runs().map(({ changes }) => changes.length)).toEqual([2, 1, 1]);
  const { idempotencyKey } = runs().findLast(({ changes }) => changes[0].after.fails);
  expect(await deadLetters(agent)).toMatchObject([
    { reason: "gave_up", detail: `The workflow ${idempotencyKey} failed.` },
  ]);
});

test("a workflow that an operator terminates is finished, and none takes its place", async () => {
  const { start, emit, runs } = await agents();
  const agent = await start();
  await emit({ id: 1, waits: true }, { id: 2 });
  await client.terminateWorkflow((await eventually(() => runs()[0])).idempotencyKey, null);
  await counted(agent, { handled: 2, dead: 0 });
  expect(runs()).toHaveLength(1);
});

test("a workflow that passes timeoutMs is terminated, and its change is a dead letter", async () => {
  const { start, emit, runs } = await agents();
  const agent = await start({ timeoutMs: 2_000, retry: { initialMs: 0 } });
  await emit({ id: 1, waits: true });
  await counted(agent, { handled: 0, dead: 1 });
  expect(await deadLetters(agent)).toMatchObject([{ detail: expect.stringContaining("ran past timeoutMs") }]);
  expect(runs()).toHaveLength(1);
});

test("calls that hang or fail are tried again and logged once, and a slow start is not sent twice", async () => {
  const [log, late] = [recordingLogger(), gate()];
  const faults = [never, () => Promise.reject(new Error("a row"))];
  let [starts, looksSinceStart] = [0, 0];
  const flaky = clientWith({
    getWorkflowState(...args) {
      if (starts > 0 && ++looksSinceStart === 3) late.open();
      return faults.shift()?.() ?? client.getWorkflowState(...args);
    },
    scheduleNewWorkflow: (...args) => (starts++, late.then(() => client.scheduleNewWorkflow(...args))),
  });
  const wake = wakeOf({ id: 1 });
  await handler({ client: flaky, callTimeoutMs: 500, log })(wake);
  expect([starts, runsOf(wake.idempotencyKey).length]).toEqual([1, 1]);
  expect(log.lines).toMatchObject([{ fields: { error: "The sidecar did not answer in 500 ms." } }]);
});

test("an input just under 2 MiB runs, and one that is over it or is not JSON gives up", async () => {
  const wake = wakeOf({ text: "x".repeat(2 * 1024 * 1024 - 400) });
  await handler()(wake);
  expect(runsOf(wake.idempotencyKey)).toHaveLength(1);
  const reason = (row) => handler()(wakeOf(row)).catch((error) => error.reason);
  expect(await reason({ text: "x".repeat(2 * 1024 * 1024) })).toContain("at most 2097152 bytes");
  expect(await reason({ at: new Map() })).toMatch(/must be JSON.*after\/at holds an object of class Map/);
});

test("the page's listing runs a wake", async () => {
  const own = testScope();
  const metadata = { connectionString: join(own.directory(), "actors.db"), actorStateStore: "true" };
  const components = [{ name: "actors", type: "state.sqlite", metadata }];
  const sidecar = await startSidecar(own, { appId: "page", components, placement: await startPlacement(own) });
  const wake = `{ ...${JSON.stringify(wakeOf({ id: 1 }))}, signal: AbortSignal.timeout(120_000) }`;
  const printed = await runPage(own, "docs/guides/run-a-dapr-workflow.md", {
    after: `await onWake(${wake}); console.log("The wake finished.");`,
    env: { DAPR_GRPC_PORT: `${sidecar.grpcPort}` },
  });
  expect(printed).toContain("The wake finished.");
});
