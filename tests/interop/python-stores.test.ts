import { hash } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { adminOf, routerAdmin, token } from "../support/agents/operator.ts";
import { pythonIntents, pythonKey } from "../support/agents/python-document.ts";
import { pythonPath, runPython } from "../support/python.ts";
import { inbox, rig, routerId, subscriber } from "../support/rig.ts";

beforeAll(() => pythonPath());

/** Prints how many rules and catalogs passed, and fails at the first that does not. */
const checkExports = `
import json, sys
from drasi_agent_router_contracts import agent_inbox_topic, parse, parse_catalog
from drasi_agent_router_contracts.models.SubscribeRequest import SubscribeRequest

router, agent = json.load(sys.stdin)
for rule in router["rules"]:
    topic = rule.pop("topic_name")
    assert topic == agent_inbox_topic(router["router_id"], parse(SubscribeRequest, rule).subscriber)
for query_id, intent in agent["intents"].items():
    catalog = parse_catalog(intent["catalog_snapshot"], agent["scope"]["router_id"])
    assert query_id in [query.query_id for query in catalog.queries]
print(len(router["rules"]), len(agent["intents"]))
`;

test("a Python store is taken over, changed, and exported in a form that the Python package accepts", async () => {
  const r = await rig();
  r.routerBackend.crash();
  for (const key of r.world.state.keys()) await r.world.state.delete(key);
  const rule = {
    query_id: "parcels",
    operations: ["i", "u"],
    subscriber,
    subscription_incarnation: "from-python",
    topic_name: inbox,
  };
  const left = {
    [`drasi-agent-router:subscriptions:${hash("sha256", routerId)}`]: {
      format_version: 1,
      router_id: routerId,
      rules: [rule],
    },
    [pythonKey]: pythonIntents(),
  };
  for (const [key, document] of Object.entries(left)) await r.world.state.put(key, JSON.stringify(document), undefined);

  await r.startRouter({ adminToken: token });
  // Sent while the agent is between its two programs.
  await r.emit({ added: [{ id: 1 }] });
  await r.clock.advance(1_000);
  const agent = await r.start();
  await r.drained(agent, 1);
  expect(r.wakes).toMatchObject([{ instructions: "Ring the dépôt.", changes: [{ after: { id: 1 } }] }]);

  await agent.subscribe("parcels", { operations: ["d"], instructions: "Note it.", key: ["id"] });
  await agent.subscribe("vans", { instructions: "Move it." });
  const rules = await routerAdmin(r, "GET /admin/export");
  const { body: intents } = await (await adminOf(agent))("GET /admin/export");
  expect(rules.rules).toMatchObject([{ ...rule, operations: ["d"] }, { query_id: "vans" }]);
  const changed = pythonIntents({ operations: ["d"], instructions: "Note it.", catalog_snapshot: expect.any(Object) });
  const vans = expect.objectContaining({ incarnation: rules.rules[1].subscription_incarnation });
  expect(intents).toEqual({ ...changed, intents: { ...changed.intents, vans } });
  expect(await runPython(checkExports, JSON.stringify([rules, intents]))).toBe("2 2\n");
  for (const [key, document] of Object.entries(left)) {
    expect((await r.world.state.get(key)).value).toBe(JSON.stringify(document));
  }
});
