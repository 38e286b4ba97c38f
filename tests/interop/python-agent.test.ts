import { beforeAll, expect, test } from "vitest";
import { agentSidecarOptions, routerId, startAgent, startDrasi, startRouter } from "../support/cluster.ts";
import { Child, eventually, freePort, startRedis, startSidecar, suiteScope, testScope } from "../support/index.ts";
import { pythonPath } from "../support/python.ts";

const scope = suiteScope();
let broker, drasi, router, python;

beforeAll(async () => {
  broker = await startRedis(scope);
  [drasi, router, python] = await Promise.all([
    startDrasi(scope, broker),
    startRouter(scope, { broker }),
    pythonPath("agent"),
  ]);
});

/** The Python SDK finds its sidecar by these variables. */
const runBeside = (own, sidecar, source, ...args) =>
  new Child(own, python, {
    args: ["-X", "utf8", "-u", "-c", source, routerId, ...args.map((each) => JSON.stringify(each))],
    env: { DAPR_HTTP_PORT: `${sidecar.httpPort}`, DAPR_GRPC_PORT: `${sidecar.grpcPort}` },
  });

const pythonAgent = `
import asyncio, json, os, queue, sys, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
import drasi_agent_router_contracts as wire
from dapr.clients import DaprClient
from mcp import Client

router_id, given = sys.argv[1], json.loads(sys.argv[2])
subscriber = wire.parse(wire.Subscriber, given["subscriber"])
topic = wire.agent_inbox_topic(router_id, subscriber)
namespace, app_id = router_id.split("/")
url = f"http://127.0.0.1:{os.environ['DAPR_HTTP_PORT']}/v1.0/invoke/{app_id}.{namespace}/method/mcp"
rule = {"query_id": "late-parcels", "subscriber": wire.to_wire(subscriber), "subscription_incarnation": "py-1"}

async def call(tool, arguments):
    async with Client(url, mode=given["mode"]) as client:
        return (await client.call_tool(tool, arguments)).structured_content

def posted():
    arrived = queue.Queue()

    class Routes(BaseHTTPRequestHandler):
        def answer(self, value):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        def do_GET(self):
            inbox = {"pubsubname": "agent-pubsub", "topic": topic, "route": "/inbox"}
            self.answer([inbox] if self.path == "/dapr/subscribe" else {})

        def do_POST(self):
            arrived.put(json.loads(self.rfile.read(int(self.headers["content-length"])))["data"])
            self.answer({"status": "SUCCESS"})

    threading.Thread(target=HTTPServer(("127.0.0.1", given["port"]), Routes).serve_forever, daemon=True).start()
    return iter(arrived.get, None)

def streamed(inbox):
    return (inbox.respond_success(message) or message.data() for message in inbox if message)

if "port" in given:
    arrivals = posted()
else:
    dapr = DaprClient()
    inbox = dapr.subscribe(pubsub_name="agent-pubsub", topic=topic)
    arrivals = streamed(inbox)
catalog = wire.parse_catalog(asyncio.run(call("list_queries", {})), router_id)
print("queries", *(query.query_id for query in catalog.queries))
answer = wire.parse(wire.SubscribeResponse, asyncio.run(call("subscribe", {**rule, "operations": ["i", "u", "d"]})))
print("subscribed", answer.status.value, answer.topic_name == topic)
for _ in range(3):
    delivery = wire.parse(wire.AgentDelivery, next(arrivals))
    payload = wire.to_wire(delivery)["event"]["payload"]
    print("change", delivery.eventId, payload.get("before"), payload.get("after"))
print("removed", wire.parse(wire.UnsubscribeResponse, asyncio.run(call("unsubscribe", rule))).removed)
if "port" not in given:
    inbox.close()
    dapr.close()
`;

/** Runs the agent until it has had one change of each kind, and gives what it printed of them. */
async function changesSeen({ mode, port, sequence }) {
  const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: `Zoë ${mode} ${port}` };
  const sidecar = await startSidecar(scope, { ...agentSidecarOptions({ broker, subscriber }), appPort: port });
  const own = testScope();
  own.defer(() => sidecar.kill());
  const agent = runBeside(own, sidecar, pythonAgent, { subscriber, mode, port });
  await agent.waitForLine(/^subscribed/);
  await drasi.publish(
    `{"kind":"change","queryId":"late-parcels","sequence":${sequence},"sourceTimeMs":5,` +
      '"addedResults":[{"id":9007199254740993}],"deletedResults":[{"kg":25.0}],' +
      '"updatedResults":[{"before":{"depot":null},"after":{"depot":"Köln 🚚"}}]}',
  );
  await agent.waitForLine(/^removed/);
  expect(await agent.exited, agent.output).toEqual({ code: 0, signal: null });
  const [queries, subscribed, ...rest] = agent.stdout.trim().split("\n");
  expect([queries, subscribed, rest.pop(), await router.rules()]).toEqual([
    "queries idle-vans late-by-depot late-parcels",
    "subscribed created True",
    "removed True",
    [],
  ]);
  return rest.sort();
}

test.each(["auto", "legacy"])(
  "a Python agent subscribes by service invocation, and parses every digit that arrives (MCP mode %s)",
  async (mode) => {
    expect(await changesSeen({ mode, port: await freePort(), sequence: 2n ** 64n - 1n })).toEqual([
      "change drasi:v1:late-parcels:18446744073709551615:d:0 {'kg': 25.0} None",
      "change drasi:v1:late-parcels:18446744073709551615:i:0 None {'id': 9007199254740993}",
      "change drasi:v1:late-parcels:18446744073709551615:u:0 {'depot': None} {'depot': 'Köln 🚚'}",
    ]);
  },
);

test("the Python Dapr SDK's streaming subscription works too, but its numbers arrive rounded", async () => {
  expect(await changesSeen({ mode: "auto", sequence: 7 })).toEqual([
    "change drasi:v1:late-parcels:7:d:0 {'kg': 25} None",
    "change drasi:v1:late-parcels:7:i:0 None {'id': 9007199254740992}",
    "change drasi:v1:late-parcels:7:u:0 {'depot': None} {'depot': 'Köln 🚚'}",
  ]);
});

const pythonPublisher = `
import json, sys
import drasi_agent_router_contracts as wire
from dapr.clients import DaprClient

router_id, rule = sys.argv[1], json.loads(sys.argv[2])
topic = wire.agent_inbox_topic(router_id, wire.parse(wire.Subscriber, rule["subscriber"]))
row, moved = {"id": 2**53 + 1, "kg": 2.5, "depot": "Köln 🚚"}, {"id": 2**53 + 1, "depot": None}

with DaprClient() as dapr:
    for op, rows in [("i", {"after": row}), ("u", {"before": row, "after": moved}), ("d", {"before": moved})]:
        source = {"queryId": rule["query_id"], "ts_ms": 5}
        delivery = wire.parse(wire.AgentDelivery, {
            "schemaVersion": 1,
            "routerId": router_id,
            "subscriptionIncarnation": rule["subscription_incarnation"],
            "eventId": wire.row_event_id(rule["query_id"], 2**64 - 1, op, 0),
            "event": {"op": op, "seq": 2**64 - 1, "ts_ms": 6, "payload": {"source": source, **rows}},
        })
        dapr.publish_event("agent-pubsub", topic, json.dumps(wire.to_wire(delivery)), data_content_type="application/json")
`;

test("our consumer wakes on deliveries that the Python package built and the Python Dapr SDK published", async () => {
  const agent = await startAgent(scope, { broker, subscribe: ["idle-vans"] });
  const sidecar = await startSidecar(scope, { appId: "python-router", components: [broker.pubsub("agent-pubsub")] });
  const rule = (await router.rules()).find(({ query_id }) => query_id === "idle-vans");
  const publisher = runBeside(testScope(), sidecar, pythonPublisher, rule);
  expect(await publisher.exited, publisher.output).toEqual({ code: 0, signal: null });
  await eventually(async () => (await agent.status()).counts.handled === 3);

  const row = { id: 9007199254740993n, kg: 2.5, depot: "Köln 🚚" };
  const moved = { id: 9007199254740993n, depot: null };
  const changes = agent.wakes().flatMap((wake) => wake.changes);
  expect(Object.fromEntries(changes.map(({ eventId, before, after }) => [eventId, [before, after]]))).toEqual({
    "drasi:v1:idle-vans:18446744073709551615:i:0": [undefined, row],
    "drasi:v1:idle-vans:18446744073709551615:u:0": [row, moved],
    "drasi:v1:idle-vans:18446744073709551615:d:0": [moved, undefined],
  });
});
