import { createHash } from "node:crypto";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { describe, expect, test } from "vitest";
import { agent, inbox, operated, routerId } from "../support/operated-router.ts";

const codeOf = (result) => (result.isError ? JSON.parse(result.content[0].text).code : "ok");
const results = (answer) => answer.results.map(({ result }) => result);

describe("dead letters", () => {
  async function withLetters(count) {
    const r = await operated({ outbox: { ageMsMax: 1_000 } });
    for (const name of ["A", "B", "C"]) await r.subscribe(name);
    r.broken.add(inbox("A")).add(inbox("B"));
    for (let id = 0; id < count; id++) await r.send({ added: `{"id":${id},"n":9007199254740993}` });
    await r.clock.advance(20_000);
    return r;
  }

  test("a redrive reaches only its recipient, under its event ID and a new CloudEvent ID, at the pace asked for", async () => {
    const r = await withLetters(5);
    const asked = { agent: "apps/depot/A", per_second: 2 };
    expect(results(await r.post("/admin/dead-letters/redrive", asked))).toEqual(["failed"]);
    r.broken.clear();
    expect(results(await r.post("/admin/dead-letters/redrive", { ...asked, dry_run: true }))).toHaveLength(5);
    expect(r.received("A")).toEqual([]);
    const [{ id }] = (await r.get("/admin/dead-letters?agent=apps/depot/A")).dead_letters;
    const { original } = await r.get(`/admin/dead-letters/show?id=${id}`);

    const startedAt = r.clock.now();
    for (let after; after !== null; ) after = (await r.post("/admin/dead-letters/redrive", { ...asked, after })).next;
    expect(r.clock.now() - startedAt).toBeGreaterThanOrEqual(2_000);
    const eventIds = (name) => r.received(name).map(({ data }) => data.eventId);
    expect([eventIds("A"), eventIds("B")]).toEqual([eventIds("C"), []]);
    expect(eventIds("C")).toHaveLength(5);
    expect(r.received("A")[0].id).not.toBe(JSON.parse(original).id);
    expect(r.world.messages(inbox("A"))[0]).toContain("9007199254740993");
    expect((await r.get("/admin/dead-letters")).dead_letters.map(({ agent }) => agent)).toEqual(
      Array(5).fill("apps/depot/B"),
    );
    expect(JSON.stringify(r.log.lines.filter(({ fields }) => fields.audit))).toContain('"redriven":2');
  });

  test("a letter whose incarnation has ended says so, and stays until it is discarded", async () => {
    const r = await withLetters(2);
    r.broken.clear();
    await r.unsubscribe("A");
    await r.subscribe("A", { subscription_incarnation: "2" });
    const own = { agent: "apps/depot/A" };
    expect(results(await r.post("/admin/dead-letters/redrive", own))).toEqual([
      "incarnation_ended",
      "incarnation_ended",
    ]);
    const {
      results: [first],
    } = await r.post("/admin/dead-letters/discard", { ...own, dry_run: true });
    expect(results(await r.post("/admin/dead-letters/discard", { ids: [first.id.toUpperCase()] }))).toEqual([
      "discarded",
    ]);
    expect((await r.get("/admin/dead-letters")).dead_letters).toHaveLength(3);
    expect((await r.http("GET", `/admin/dead-letters/show?id=${first.id}`)).status).toBe(404);
    expect(r.received("A")).toEqual([]);
  });

  test("letters are found by query, reason and time, a page at a time, refused events among them", async () => {
    const r = await withLetters(2);
    const now = r.clock.now();
    await r.send({ added: "null", queryId: "other" });
    const count = async (query) => (await r.get(`/admin/dead-letters?${query}`)).dead_letters.length;
    const queries = ["", "query_id=other", "reason=outbox_expired", `since=${now}`, `until=${now - 1}`, "agent=a/b/c"];
    expect(await Promise.all(queries.map(count))).toEqual([5, 1, 4, 1, 4, 0]);
    const first = await r.get("/admin/dead-letters?limit=3");
    expect(await count(`after=${first.next}`)).toBe(2);
    expect((await r.http("POST", "/admin/dead-letters/discard", { agnet: "x" })).status).toBe(422);
    expect(results(await r.post("/admin/dead-letters/redrive", { query_id: "other" }))).toEqual(["not_redrivable"]);
  });
});

describe("access", () => {
  const adminRoutes = (r) => r.routes.filter(({ path }) => path.startsWith("/admin"));
  const refused = async (r, status, headers) => {
    const paths = [];
    for (const { method, path } of adminRoutes(r)) {
      if ((await r.http(method, path, method === "POST" ? {} : undefined, headers)).status === status) paths.push(path);
    }
    return paths;
  };

  test("with a token, every admin route refuses a missing or wrong one", async () => {
    const r = await operated({ adminToken: "s3cret" });
    const all = adminRoutes(r).map(({ path }) => path);
    expect(all).toHaveLength(22);
    for (const authorization of [undefined, "", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "s3cret"]) {
      expect(await refused(r, 401, { authorization })).toEqual(all);
    }
    expect(await refused(r, 401, { authorization: "bearer s3cret" })).toEqual([]);
    await expect(operated({ adminToken: "" })).rejects.toThrow("must not be empty");
  });

  test("without one, what shows rows or changes things is off, unless only this machine can call", async () => {
    expect(await refused(await operated({ isLocal: false }), 403)).toEqual([
      "/admin/rows",
      "/admin/subscribers/retire",
      "/admin/subscribers/allow",
      "/admin/import",
      "/admin/history",
      "/admin/history/forget",
      "/admin/dead-letters/show",
      "/admin/dead-letters/redrive",
      "/admin/dead-letters/discard",
    ]);
    expect(await refused(await operated(), 403)).toEqual([]);
  });

  async function tool(r, headers, name, args = {}) {
    const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } };
    return (await r.http("POST", "/mcp", request, { "content-type": "application/json", ...headers })).body.result;
  }
  const as = (appId, namespace) => ({
    "dapr-caller-app-id": appId,
    ...(namespace && { "dapr-caller-namespace": namespace }),
  });
  const rule = (app) => ({ query_id: "q", subscriber: agent("A", app), subscription_incarnation: "1" });
  const wish = (app) => ({ ...rule(app), operations: ["i"] });

  test("a restricted caller manages only its own app's rules", async () => {
    const r = await operated({ isLocal: false, restrictCallers: true });
    for (const headers of [{}, as("rival"), as("depot, rival"), as("depot", "elsewhere")]) {
      expect(codeOf(await tool(r, headers, "subscribe", wish("depot")))).toBe("invalid_arguments");
      expect(codeOf(await tool(r, headers, "unsubscribe", rule("depot")))).toBe("invalid_arguments");
      expect(
        (await r.http("POST", "/admin/subscribers/remove-rules", { subscriber: agent("A") }, headers)).status,
      ).toBe(422);
    }
    expect(codeOf(await tool(r, as("depot", "apps"), "subscribe", wish("depot")))).toBe("ok");
    expect(codeOf(await tool(r, as("depot"), "unsubscribe", rule("depot")))).toBe("ok");
  });

  test("a query's allow list hides it, and stops the rules that it no longer covers", async () => {
    const before = await operated();
    await before.subscribe("A");
    await before.router.stop();
    const queries = { q: { title: "T", description: "D", key: ["id"], allow: ["billing"] } };
    const r = await operated({ isLocal: false, queries, world: before.world, clock: before.clock });
    const seen = async (headers) => (await tool(r, headers, "list_queries")).structuredContent.queries;
    expect([await seen({}), await seen(as("depot")), await seen(as("billing, depot"))]).toEqual([[], [], []]);
    expect(await seen(as("billing"))).toEqual([{ query_id: "q", title: "T", description: "D" }]);
    expect(codeOf(await tool(r, as("depot"), "subscribe", wish("billing")))).toBe("unknown_query");
    expect(codeOf(await tool(r, as("billing"), "subscribe", wish("depot")))).toBe("unknown_query");
    expect(codeOf(await tool(r, as("billing"), "subscribe", wish("billing")))).toBe("ok");
    await r.send({ added: '{"id":1}' });
    expect([r.received("A"), r.world.messages(agentInboxTopic(routerId, agent("A", "billing"))).length]).toEqual([
      [],
      1,
    ]);
    expect((await r.explain("A", 1)).reason).toBe("not_allowed");
  });

  test("a service invocation cannot pass for a packed event, or leave a dead letter to be redriven", async () => {
    const r = await operated();
    await r.subscribe("A");
    for (const queryId of ["q", "unknown"])
      expect(await r.send({ added: "{}", queryId, headers: as("rival") })).toBe("DROP");
    expect([r.received("A"), (await r.get("/admin/dead-letters")).dead_letters]).toEqual([[], []]);
  });

  test("a retired agent loses its rules and cannot subscribe, across a restart, until it is allowed", async () => {
    const first = await operated();
    const who = { agent: "apps/depot/A" };
    await first.subscribe("A");
    expect(await first.post("/admin/subscribers/retire", { ...who, dry_run: true })).toEqual({ removed_count: 1 });
    expect(await first.post("/admin/subscribers/retire", who)).toEqual({ removed_count: 1 });
    await first.router.stop();
    const r = await operated({ world: first.world, clock: first.clock });
    expect((await r.subscribe("A")).content[0].text).toContain("retired");
    expect((await r.get("/admin/status")).inboxes).toMatchObject([{ ...who, rules: 0, is_retired: true }]);
    expect(await r.post("/admin/subscribers/allow", who)).toEqual({ was_retired: true });
    expect((await r.get("/admin/status")).inboxes).toEqual([]);
    expect(codeOf(await r.subscribe("A"))).toBe("ok");
  });
});

describe("the Python router's rules", () => {
  const key = `drasi-agent-router:subscriptions:${createHash("sha256").update(routerId).digest("hex")}`;
  const rule = (name, fields = {}) => ({
    query_id: "q",
    operations: ["i"],
    subscriber: agent(name),
    subscription_incarnation: "py",
    topic_name: inbox(name),
    ...fields,
  });
  const document = (rules, fields = {}) => ({ format_version: 1, router_id: routerId, rules, ...fields });
  async function stored(content) {
    const clock = manualClock();
    const world = memoryWorld({ clock });
    await world.state.put(key, JSON.stringify(content), undefined);
    return { clock, world };
  }

  test("are taken over once, and their document is left as it was", async () => {
    const theirs = document([rule("A", { query_id: "gone" }), rule("A"), rule("B")]);
    const place = await stored(theirs);
    const r = await operated(place);
    expect(await r.get("/admin/export")).toEqual(theirs);
    await r.post("/admin/subscribers/remove-rules", { subscriber: agent("A") });
    await r.router.stop();
    expect(await (await operated(place)).get("/admin/export")).toEqual(document([rule("B")]));
    expect(JSON.parse((await place.world.state.get(key)).value)).toEqual(theirs);
  });

  test("a takeover that is cut short begins again, from the document as it then stands", async () => {
    const place = await stored(document([rule("A"), rule("B")]));
    const heal = place.world.intercept((call, proceed) =>
      call.kind === "put" && call.key.endsWith("manifest") ? Promise.reject(new Error("down")) : proceed(),
    );
    await expect(operated(place)).rejects.toMatchObject({ code: "unavailable" });
    heal();
    const later = document([rule("B"), rule("C")]);
    await place.world.state.put(key, JSON.stringify(later), (await place.world.state.get(key)).version);
    expect(await (await operated(place)).get("/admin/export")).toEqual(later);
  });

  test.each([
    [document([], { format_version: 2 }), "format_version"],
    [document([], { router_id: "a/b" }), "another router"],
    [document([rule("A"), rule("A")]), "repeats a rule in rules.1"],
    [document([rule("A", { topic_name: inbox("B") })]), "wrong topic_name"],
    [document([rule("A", { extra: 1 })]), "not valid in rules.0"],
  ])("a bad document stops the start, and is not imported (%#)", async (content, message) => {
    const place = await stored(content);
    await expect(operated(place)).rejects.toThrow(message);
    expect(place.world.state.keys()).toEqual([key]);
    expect((await (await operated()).post("/admin/import", { document: content })).message).toContain(message);
  });

  test("an import adds and updates, and takes nothing from another incarnation or for a retired agent", async () => {
    const r = await operated();
    await r.subscribe("B", { subscription_incarnation: "py" });
    await r.subscribe("C");
    await r.post("/admin/subscribers/retire", { agent: "apps/depot/D" });
    const body = { document: document(["A", "B", "C", "D"].map((name) => rule(name))) };
    const expected = ["created", "updated", "refused", "refused"];
    expect(results(await r.post("/admin/import", { ...body, dry_run: true }))).toEqual(expected);
    expect(results(await r.post("/admin/import", body))).toEqual(expected);
    expect(results(await r.post("/admin/import", body))).toEqual(["unchanged", "unchanged", "refused", "refused"]);
  });
});
