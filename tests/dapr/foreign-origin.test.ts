import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { request } from "undici";
import { expect, test } from "vitest";
import { packedEvent, routerId, startRouter } from "../support/cluster.ts";
import { eventually, testScope } from "../support/index.ts";
import { startRedis } from "../support/redis.ts";

const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const subscribe = JSON.stringify({
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: {
    name: "subscribe",
    arguments: { query_id: "late-parcels", subscriber, operations: ["i"], subscription_incarnation: "1" },
  },
});

const eventOf = (sequence: number): string =>
  `{"specversion":"1.0","id":"${sequence}","source":"test","type":"test","topic":"late-parcels-results",` +
  `"data":${packedEvent(sequence, [{ parcelId: sequence }])}}`;

async function post(url: string, body: string, headers = {}): Promise<number> {
  const answer = await request(url, {
    method: "POST",
    body,
    headers: { "content-type": "application/json", ...headers },
  });
  await answer.body.dump();
  return answer.statusCode;
}

test("a web page can neither subscribe nor post an event, at the router's port or through its sidecar", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const router = await startRouter(scope, { broker });
  const invoked = `http://127.0.0.1:${router.sidecar.httpPort}/v1.0/invoke/sre-router-reaction/method`;
  const listed = await (await fetch(`${router.url}/dapr/subscribe`)).json();
  const { route } = listed.find(({ topic }) => topic === "late-parcels-results");
  const pages = [
    { origin: "https://page.example" },
    { origin: "null" },
    { origin: "http://127.0.0.1:1" },
    { origin: "http://rebound.example:8000", host: "rebound.example:8000" },
  ];
  const statuses = (path: string, body: string): Promise<number[]> =>
    Promise.all([router.url, invoked].flatMap((base) => pages.map((page) => post(base + path, body, page))));

  expect(await statuses("/mcp", subscribe)).toEqual(Array(8).fill(403));
  expect(await router.rules()).toEqual([]);
  expect(await post(`${invoked}/mcp`, subscribe)).toBe(200);
  expect(await router.rules()).toHaveLength(1);

  expect(await statuses(route, eventOf(1))).toEqual(Array(8).fill(403));
  expect(await post(router.url + route, eventOf(2))).toBe(200);
  const inbox = agentInboxTopic(routerId, subscriber);
  await eventually(async () => (await broker.messages(inbox)).length > 0);
  expect(await broker.messages(inbox)).toEqual([expect.stringContaining('"parcelId":2')]);
});
