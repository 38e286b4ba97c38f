import { expect, test } from "vitest";
import { adminOf } from "../support/agents/operator.ts";
import { pythonIntents, pythonKey } from "../support/agents/python-document.ts";
import { gate, rig } from "../support/rig.ts";

const good = JSON.stringify(pythonIntents());

async function left(text) {
  const r = await rig();
  await r.world.state.put(pythonKey, text, undefined);
  return r;
}

test.each([
  ["an object", good],
  ["a JSON string", JSON.stringify(good)],
])("a document stored as %s is taken over once, and never changed", async (_, text) => {
  const r = await left(text);
  const stored = await r.world.state.get(pythonKey);
  const [agent] = await Promise.all([r.start(), r.start()]);
  expect(await r.rules()).toMatchObject([{ subscription_incarnation: "from-python", operations: ["i", "u"] }]);
  await r.emit({ added: [{ id: 1 }] });
  await r.drained(agent, 1);
  expect(r.wakes).toMatchObject([{ instructions: "Ring the dépôt." }]);
  await agent.unsubscribe("parcels");
  expect(await (await r.start()).listSubscriptions()).toEqual([]);
  expect(await r.world.state.get(pythonKey)).toEqual(stored);
});

test("a slow replica does not bring back what a quick one has unsubscribed", async () => {
  const r = await left(good);
  const held = gate();
  const release = r.world.intercept((call, proceed) => (call.key === pythonKey ? held.then(proceed) : proceed()));
  const slow = r.create();
  const starting = slow.start();
  await r.clock.settle();
  release();
  await (await r.start()).unsubscribe("parcels");
  held.open();
  await r.clock.until(starting);
  expect([await slow.listSubscriptions(), await r.rules()]).toEqual([[], []]);
});

test.each([
  ["is not JSON", "{"],
  ["see format_version", good.replace('"format_version":1', '"format_version":2')],
  ["scope.app_id", good.replace('"depot"', '"other"')],
  ["see status", JSON.stringify(pythonIntents({ status: "asleep" }))],
  ["another query_id", JSON.stringify(pythonIntents({ query_id: "vans" }))],
  ["bad catalog_snapshot", JSON.stringify(pythonIntents({ catalog_snapshot: { query_id: "parcels" } }))],
])("a bad document stops the start and writes nothing: %s", async (fault, text) => {
  const r = await left(text);
  const error = await r.start().catch((each) => each);
  expect(error.message).toMatch(new RegExp(`${pythonKey}.*${fault}`));
  expect(error.message).not.toContain("Ring");
  expect(r.world.state.keys().filter((key) => key.startsWith("drasi-agent:"))).toEqual([]);
});

test("an import creates and updates, foresees both, and takes nothing from another incarnation", async () => {
  const r = await rig();
  const agent = await r.start();
  const call = await adminOf(agent);
  const importing = async (document, dry_run = false) =>
    (await call("POST /admin/import", { document, dry_run })).body.results[0].result;
  expect([await importing(good, true), await r.rules()]).toEqual(["created", []]);
  expect([await importing(`\uFEFF${good}`), await importing(good)]).toEqual(["created", "unchanged"]);
  for (const isDryRun of [true, false]) {
    expect(await importing(pythonIntents({ operations: ["d"] }), isDryRun)).toBe("updated");
    expect(await importing(pythonIntents({ incarnation: "other" }), isDryRun)).toBe("refused");
    expect(await importing(pythonIntents({ status: "pending_unsubscribe" }), isDryRun)).toBe("refused");
  }
  expect(await r.rules()).toMatchObject([{ subscription_incarnation: "from-python", operations: ["d"] }]);
  expect((await call("POST /admin/import", { document: {} })).status).toBe(422);

  await agent.unsubscribe("parcels");
  r.calls.length = 0;
  expect(await importing(good)).toBe("created");
  await r.clock.advance(180_000);
  expect(r.calls.map(({ tool }) => tool)).not.toContain("unsubscribe");
});
