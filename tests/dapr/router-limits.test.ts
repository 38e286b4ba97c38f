import { agentInboxTopic, routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { wrapPackedEvent } from "@drasi-agent-router/reaction";
import { beforeAll, beforeEach, expect, test } from "vitest";
import { packedEvent, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, startRedis, suiteScope } from "../support/index.ts";

const MiB = 1024 * 1024;
const scope = suiteScope();
const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const inbox = agentInboxTopic(routerId, subscriber);
const queryId = "late-parcels";
let broker;
let drasi;
let router;
let sequence = 0;

beforeAll(async () => {
  broker = await startRedis(scope);
  const sidecar = { maxBodySize: "40Mi" };
  [drasi, router] = await Promise.all([startDrasi(scope, broker, sidecar), startRouter(scope, { broker, sidecar })]);
  const args = { query_id: queryId, subscriber, operations: ["i"], subscription_incarnation: "one" };
  const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "subscribe", arguments: args } };
  await post("/mcp", JSON.stringify(call));
  expect(await router.rules()).toHaveLength(1);
});
beforeEach(() => broker.command("DEL", inbox));

function post(path, body) {
  return fetch(router.url + path, { method: "POST", headers: { "content-type": "application/json" }, body });
}

const wrapped = (json) => wrapPackedEvent({ id: `event-${sequence}`, queryId, json });
const nested = (levels) => (levels === 1 ? {} : { a: nested(levels - 1) });
const deadLetterCount = () => broker.command("XLEN", routerDeadLetterTopic(routerId));

/** Deletes, which the rule does not ask for, so that a test of a limit is not one of delivering that much. */
const deleting = (rows) => JSON.stringify({ ...JSON.parse(packedEvent(++sequence, [])), deletedResults: rows });

function ofBytes(bytes) {
  const empty = deleting([{ note: "" }]);
  return empty.replace('"note":""', `"note":"${"x".repeat(bytes - wrapped(empty).length)}"`);
}

async function answerTo(json) {
  const response = await post(`/_drasi/events/${queryId}`, wrapped(json));
  return [response.status, await response.json()];
}

async function deliveredRows(count) {
  await eventually(async () => (await broker.command("XLEN", inbox)) >= count, { withinMs: 90_000 });
  const rows = (await broker.messages(inbox)).map((message) => JSON.parse(message).data.event.payload.after);
  return rows.sort((a, b) => a.id - b.id);
}

const limits = [
  { reason: "too_large", limit: 32 * MiB, event: ofBytes },
  { reason: "too_many_rows", limit: 500_000, event: (count) => deleting(Array(count).fill({})) },
  { reason: "too_deep", limit: 128, event: (levels) => deleting([nested(levels)]) },
];

test.each(limits)("$limit is taken, and one more gets DROP for $reason", async ({ reason, limit, event }) => {
  expect(await answerTo(event(limit))).toEqual([200, { status: "SUCCESS" }]);
  expect(await answerTo(event(limit + 1))).toEqual([200, { status: "DROP" }]);
  await router.process.waitForLine(`"reason":"${reason}"`);
  expect(await answerTo(packedEvent(++sequence, [{ id: 1 }]))).toEqual([200, { status: "SUCCESS" }]);
  expect(await deliveredRows(1)).toEqual([{ id: 1 }]);
});

test.each(limits)("through sidecars, $reason is a dead letter and holds up nothing", async ({ limit, event }) => {
  const before = await deadLetterCount();
  await drasi.publish(event(limit + 1));
  await drasi.publish(packedEvent(++sequence, [{ id: 2 }]));
  expect(await deliveredRows(1)).toEqual([{ id: 2 }]);
  expect(await deadLetterCount()).toBe(before + 1);
});

test.each([
  { name: "a 150 KB row", count: 1, bytes: 150_000 },
  { name: "a 16 MiB event of 150 KB rows", count: 112, bytes: 150_000 },
  { name: "a 16 MiB event of 1 KiB rows", count: 16 * 1024, bytes: 1024 },
])("$name gets through sidecars whole", async ({ count, bytes }) => {
  const rows = Array.from({ length: count }, (_, id) => ({ id, note: 'é"\\'.padEnd(bytes, `${id} `) }));
  await drasi.publish(packedEvent(++sequence, rows));
  expect(await deliveredRows(count)).toEqual(rows);
});
