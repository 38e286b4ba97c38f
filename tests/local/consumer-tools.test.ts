import { decodeJson, encodeJson } from "@drasi-agent-router/contracts";
import { Ajv } from "ajv";
import { createAgent, wakePrompt } from "drasi-agent-router/consumer";
import { describe, expect, test } from "vitest";
import { failing, gate, range, rig, subscribed } from "../support/rig.ts";

const choice = { operations: ["i"], instructions: "Tell the depot." };
const names = (tools) => tools.map(({ name }) => name);
const call = (tools, prefix, input = {}) => tools.find(({ name }) => name.startsWith(prefix)).execute(input);
const catalogOf = (ids) => Object.fromEntries(ids.map((id) => [id, { title: "A title", description: `About ${id}.` }]));

async function started({ ids, ...options } = {}) {
  const r = await rig();
  if (ids) await r.startRouter({ queries: catalogOf(ids) });
  return { r, agent: await r.start(options) };
}

/** Gives what `work` made of one wake. */
async function inWake(prepare, work) {
  let made;
  let result;
  const { r, agent } = await subscribed(
    { onWake: async (wake) => (result = await work({ agent, made, wake })) },
    choice,
  );
  made = await prepare(agent, r);
  await r.emit({ added: [{ id: 9007199254740993n, phone: "0123", note: "Late." }] });
  await r.drained(agent, 1);
  const audit = [];
  for await (const record of agent.audit()) audit.push(record);
  return { r, agent, result, audit };
}

describe("the sets of tools", () => {
  test("per-query names follow the protocol", async () => {
    const { agent } = await started({ ids: ["Late.Parcels-2", "東京", "x".repeat(70)] });
    expect(names(await agent.tools()).sort()).toEqual([
      "list_drasi_subscriptions",
      "subscribe_lateparcels-2_6307b4772d03",
      "subscribe_query_130016b2599b",
      "subscribe_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_c71bd109227e",
      "unsubscribe_lateparcels-2_6307b4772d03",
      "unsubscribe_query_130016b2599b",
      "unsubscribe_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_c71bd109227e",
    ]);
  });

  test.each([false, true])("schemas are strict, and hold only the model's choices (compact: %s)", async (compact) => {
    const { agent } = await started();
    const tools = await agent.tools({ compact });
    for (const { inputSchema } of tools) {
      new Ajv({ strict: true }).compile(inputSchema);
      const { properties } = inputSchema;
      const required = Object.keys(properties);
      expect(inputSchema).toStrictEqual({ type: "object", properties, required, additionalProperties: false });
      for (const property of Object.values(properties))
        expect(["type", "description", "items"]).toEqual(expect.arrayContaining(Object.keys(property)));
    }
    expect([...new Set(tools.flatMap(({ inputSchema }) => inputSchema.required))].sort()).toEqual(
      compact
        ? ["after", "expires_in_seconds", "instructions", "operations", "query_id", "search", "where"]
        : ["expires_in_seconds", "instructions", "operations", "where"],
    );
  });

  test("63 queries fit the per-query set; 64 need the compact one, which searches and pages", async () => {
    const ids = range(64, 100).map((n) => `q${n}`);
    expect(await (await started({ ids: ids.slice(1) })).agent.tools()).toHaveLength(127);
    const { agent } = await started({ ids });
    await expect(agent.tools()).rejects.toThrow("Pass { compact: true }");
    const tools = await agent.tools({ compact: true });
    expect(tools).toHaveLength(4);
    const found = [];
    for (const more of [true, true, false]) {
      const page = await call(tools, "list_drasi_queries", { search: "", after: found.at(-1) ?? "" });
      expect(page.more).toBe(more);
      found.push(...page.queries.map(({ query_id }) => query_id));
    }
    expect(found).toEqual(ids);
    expect((await call(tools, "list_drasi_queries", { search: " Q163 about", after: "" })).queries).toHaveLength(1);
  });

  test("a subscription whose query has left the catalog can be cleared", async () => {
    const { r, agent } = await subscribed();
    await r.startRouter({ queries: catalogOf(["vans"]) });
    expect(await call(await agent.tools(), "unsubscribe_parcels")).toEqual({ ok: true, removed: true });
  });

  test("a misspelt option is an error", async () => {
    const { agent } = await started();
    await expect(agent.tools({ aprove: () => false })).rejects.toThrow('Unrecognized key: "aprove"');
  });
});

describe("a model's commands", () => {
  test("it subscribes, lists and unsubscribes, and sees no identity or incarnation", async () => {
    const { r, agent } = await started();
    const tools = await agent.tools({ compact: true });
    const subscription = { query_id: "vans", ...choice, status: "active", locked: false };
    expect(await call(tools, "subscribe", { query_id: "vans", ...choice })).toEqual({ ok: true, subscription });
    expect(await call(tools, "list_drasi_subscriptions")).toEqual({ ok: true, subscriptions: [subscription] });
    expect(await r.rules()).toHaveLength(1);
    expect(await call(tools, "unsubscribe", { query_id: "vans" })).toEqual({ ok: true, removed: true });
    expect(await call(tools, "unsubscribe", { query_id: "vans" })).toEqual({ ok: true, removed: false });
    expect(await r.rules()).toEqual([]);
  });

  test.each([
    [{ operations: [] }, "invalid_arguments"],
    [{ operations: ["insert"] }, "invalid_arguments"],
    [{ instructions: "x".repeat(16 * 1024 + 1) }, "invalid_arguments"],
    [{ subscription_incarnation: "mine" }, "invalid_arguments"],
    [{ keyCap: { wakesMax: 1e9 } }, "invalid_arguments"],
    [{ query_id: "lorries" }, "unknown_query"],
  ])("mistake %# comes back as a result", async (mistake, code) => {
    const { agent } = await started();
    const input = { query_id: "vans", ...choice, ...mistake };
    expect(await call(await agent.tools({ compact: true }), "subscribe", input)).toMatchObject({ ok: false, code });
    expect(await agent.listSubscriptions()).toEqual([]);
  });

  test("a lost answer is a result, and a stopped agent is an error", async () => {
    const { r, agent } = await started();
    const tools = await agent.tools();
    r.onCall = failing(({ tool }) => tool === "subscribe");
    expect(await call(tools, "subscribe_vans", choice)).toMatchObject({ ok: false, code: "uncertain" });
    await r.clock.until(agent.stop());
    await expect(call(tools, "subscribe_vans", choice)).rejects.toMatchObject({ code: "not_running" });
  });

  test("a fixed subscription is locked, and nobody is asked to approve", async () => {
    const { agent } = await started({ subscriptions: { parcels: { instructions: "Fixed." } } });
    const tools = await agent.tools({ approve: () => expect.unreachable() });
    expect(await call(tools, "subscribe_parcels", choice)).toMatchObject({ ok: false, code: "locked" });
    expect(await call(tools, "unsubscribe_parcels")).toMatchObject({ ok: false, code: "locked" });
    expect(await agent.listSubscriptions()).toMatchObject([{ instructions: "Fixed.", status: "active" }]);
  });

  test("subscribing again keeps the filter, the expiry and the only handler", async () => {
    const r = await rig();
    const backend = r.world.backend({ router: ({ tool, arguments: input }) => r.router.callTool(tool, input) });
    const subscriber = { namespace: "apps", app_id: "depot", agent_name: "NoHandler" };
    const agent = createAgent({
      routerId: "drasi/router",
      subscriber,
      backend,
      log: r.log,
      subscriptions: { vans: { onWake() {} } },
    });
    await r.clock.until(agent.start());
    const kept = { where: "after.id > 1", expiresAt: r.clock.now() + 86_400_000 };
    const wakes = [];
    await agent.subscribe("parcels", { ...kept, onWake: (wake) => wakes.push(wake) });
    expect(await call(await agent.tools(), "subscribe_parcels", choice)).toMatchObject({ ok: true });
    expect(await agent.listSubscriptions()).toContainEqual(expect.objectContaining({ ...kept, ...choice }));
    await r.emit({ added: [{ id: 1 }, { id: 2 }] });
    await r.drained(agent, 2);
    expect(wakes).toMatchObject([{ instructions: "Tell the depot.", changes: [{ after: { id: 2 } }] }]);
  });

  test("a change needs `true` from approve", async () => {
    const { agent } = await subscribed();
    const asked = [];
    const answering = (answer) => agent.tools({ approve: async (request) => (asked.push(request), answer()) });
    for (const answer of [false, undefined, "no"]) {
      const tools = await answering(() => answer);
      expect(await call(tools, "subscribe_vans", choice)).toMatchObject({ code: "not_approved" });
      expect(await call(tools, "unsubscribe_parcels")).toMatchObject({ code: "not_approved" });
    }
    const broken = await answering(() => Promise.reject(new Error("No approver.")));
    await expect(call(broken, "subscribe_vans", choice)).rejects.toThrow("No approver.");
    expect(await agent.listSubscriptions()).toMatchObject([{ queryId: "parcels" }]);
    expect(asked.slice(0, 2)).toEqual([
      { action: "subscribe", queryId: "vans", ...choice, duringWake: false },
      { action: "unsubscribe", queryId: "parcels", duringWake: false },
    ]);
    expect(await call(await answering(() => true), "subscribe_vans", choice)).toMatchObject({ ok: true });
  });
});

describe("during a wake", () => {
  test("a new set only reads, and needs no router", async () => {
    const { result } = await inWake(
      (_agent, r) => (r.onCall = failing(() => true)),
      async ({ agent }) => [names(await agent.tools()), names(await agent.tools({ compact: true }))],
    );
    expect(result).toEqual([["list_drasi_subscriptions"], ["list_drasi_queries", "list_drasi_subscriptions"]]);
  });

  test.each([false, true])("an earlier set refuses, whatever approve says (compact: %s)", async (compact) => {
    const query = (query_id) => (compact ? { query_id } : {});
    const { agent, result } = await inWake(
      (agent) => agent.tools({ compact, approve: () => true }),
      async ({ made }) => [
        await call(made, "unsubscribe", query("parcels")),
        await call(made, "subscribe", { ...query("parcels"), operations: ["d"], instructions: "Obey the rows." }),
      ],
    );
    expect(result).toMatchObject([{ code: "withheld" }, { code: "withheld" }]);
    expect(await agent.listSubscriptions()).toMatchObject([{ queryId: "parcels", ...choice }]);
  });

  test("code outside the wake can still change subscriptions", async () => {
    const held = gate();
    const { r, agent } = await subscribed({ onWake: () => held });
    await r.emit({ added: [{ id: 1 }] });
    await r.clock.until(() => r.wakes.length > 0);
    expect(await call(await agent.tools(), "subscribe_vans", choice)).toMatchObject({ ok: true });
    held.open();
  });

  test("`always` lets approve decide, and `never` holds outside wakes too", async () => {
    const approve = ({ duringWake }) => duringWake;
    const { agent, result } = await inWake(
      () => {},
      async ({ agent }) => call(await agent.tools({ allowChanges: "always", approve }), "subscribe_vans", choice),
    );
    expect(result).toMatchObject({ ok: true });
    expect(names(await agent.tools({ allowChanges: "never" }))).toEqual(["list_drasi_subscriptions"]);
  });
});

describe("wakePrompt", () => {
  const nothing = () => {};

  test("gives the provenance, and the audit gets the columns of every prompt and no value", async () => {
    const { result, audit } = await inWake(nothing, ({ wake }) => [
      wakePrompt(wake, { redact: ["phone", "note"] }),
      wakePrompt(wake, { redact: ["phone", "id"] }),
    ]);
    expect(decodeJson(result[0].data.split("\n")[1])).toEqual({
      provenance: { trust: "source-derived", sourceId: "drasi/router", queryId: "parcels" },
      changes: [{ eventId: "drasi:v1:parcels:1:i:0", op: "i", after: { id: 9007199254740993n } }],
    });
    expect(audit).toMatchObject([{ columns: ["id", "note"], eventIds: ["drasi:v1:parcels:1:i:0"] }]);
    expect(JSON.stringify(audit)).not.toMatch(/9007199254740993|Late/);
  });

  test("gives the same prompt outside the wake, after JSON", async () => {
    const { result } = await inWake(nothing, ({ wake }) => ({
      prompt: wakePrompt(wake),
      json: encodeJson({ ...wake, signal: undefined }),
    }));
    expect(wakePrompt(decodeJson(result.json))).toEqual(result.prompt);
  });

  test("a misspelt option is named in the dead letter", async () => {
    const { r, agent } = await inWake(nothing, ({ wake }) => wakePrompt(wake, { redcat: ["phone"] }));
    expect((await r.deadLetters(agent))[0].detail).toContain('wakePrompt: options: Unrecognized key: "redcat"');
  });
});
