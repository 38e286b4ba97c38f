import { createAgent } from "drasi-agent-router/consumer";
import { describe, expect, test } from "vitest";
import { failing, rig, routerId, subscribed, subscriber } from "../support/rig.ts";

const [inserts, all] = [["i"], ["i", "u", "d"]];
const skipping = { queries: { parcels: { stale: "skip" } } };
const own = { operations: inserts, key: ["id"] };
const ruleOperations = async (r) => (await r.rules()).map(({ operations }) => operations);

describe("a stored subscription follows the code that starts", () => {
  test.each([
    ["queries", skipping],
    ["onResume", { onResume() {} }],
  ])("its rule widens with %s, and narrows again without", async (_name, options) => {
    const { r, agent, incarnation } = await subscribed({}, own);
    await r.clock.until(agent.stop());
    const second = await r.start(options);
    expect(await ruleOperations(r)).toEqual([all]);
    expect(await second.listSubscriptions()).toMatchObject([{ operations: inserts, status: "active" }]);
    await r.clock.until(second.stop());
    await r.start();
    expect([await ruleOperations(r), r.incarnation()]).toEqual([[inserts], incarnation]);
  });

  test("once the router is back, if it was down at the start", async () => {
    const { r, agent } = await subscribed({}, own);
    await r.clock.until(agent.stop());
    const up = r.onCall;
    r.onCall = failing(() => true);
    await r.start(skipping);
    expect(await ruleOperations(r)).toEqual([inserts]);
    r.onCall = up;
    await r.clock.advance(60_000);
    expect(await ruleOperations(r)).toEqual([all]);
  });

  test("an old replica does not undo it, and a model's call goes by its own replica's code", async () => {
    const { r, agent: old } = await subscribed({}, own);
    const next = await r.start(skipping);
    await r.clock.advance(300_000);
    expect(await ruleOperations(r)).toEqual([all]);
    for (const [agent, expected] of [
      [old, inserts],
      [next, all],
    ]) {
      const tool = (await agent.tools()).find(({ name }) => name.startsWith("subscribe_parcels"));
      await tool.execute({ operations: inserts, instructions: "Again." });
      expect(await ruleOperations(r)).toEqual([expected]);
    }
  });
});

describe('a fixed subscription with from: "current"', () => {
  const subscriptions = { vans: {}, parcels: { key: ["id"], from: "current" } };
  function agentWith(r, status) {
    const backend = r.world.backend({
      router: (call) => r.router.callTool(call.tool, call.arguments),
      ...(status && { postToRouter: async () => ({ status, body: "" }) }),
    });
    return createAgent({ routerId, subscriber, backend, log: r.log, onWake() {}, subscriptions });
  }

  test.each([
    ["has no source of rows", undefined, "no_rows", "gave no rows"],
    ["is Python's", 404, "no_rows", "It is Python's"],
    ["is behind an access policy", 403, "invalid_arguments", "Allow POST /rows"],
  ])("fails the start if the router %s", async (_name, status, code, advice) => {
    const r = await rig();
    await expect(r.clock.until(agentWith(r, status).start())).rejects.toMatchObject({
      code,
      message: expect.stringMatching(`^subscriptions.parcels has from: "current".*${advice}`),
    });
    expect(await r.rules()).toEqual([]);
  });

  test("lets the agent start if the rows are only out of reach", async () => {
    const r = await rig();
    await r.clock.until(agentWith(r, 503).start());
    expect(await r.rules()).toMatchObject([{ query_id: "vans" }]);
  });
});
