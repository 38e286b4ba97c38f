import { expect, test } from "vitest";
import { inbox, operated } from "../support/operated-router.ts";

const row = (id, note = "PRIVATE") => `{"note":"${note}","id":${id}}`;
const reasons = ({ changes }) => changes.map(({ reason }) => reason);

test("never received: the answer says from when the router knows, and points to dropped events", async () => {
  const r = await operated();
  await r.subscribe("A");
  await r.send({ added: row(1) });
  await r.send({ added: row(2), queryId: "other" });
  expect(await r.send({ added: `${row(2)},null` })).toBe("DROP");
  expect(await r.explain("A", "2")).toMatchObject({
    reason: "never_received",
    detail: expect.stringMatching(/unknown before 2026-01-01T00:00:00.*dropped whole \(1 /),
    changes: [],
  });
});

test("each change is judged by the rule that stood when it came", async () => {
  const r = await operated();
  await r.send({ added: row(1) });
  await r.subscribe("A", { operations: ["i"] });
  await r.send({ updated: `{"before":${row(1)},"after":${row(1, "b")}}` });
  await r.subscribe("A", { operations: ["u", "d"] });
  await r.send({ added: row(7), deleted: `${row(5)},${row(1)}` });
  await r.unsubscribe("A");
  await r.send({ added: row(1) });
  await r.subscribe("A");
  const answer = await r.explain("A", "1");
  expect(reasons(answer)).toEqual(["no_rule", "operation_not_subscribed", "published", "no_rule"]);
  expect(answer.changes[2].event_id).toBe("drasi:v1:q:3:d:1");
  expect(answer).toMatchObject({ reason: "no_rule", operations_now: ["i", "u", "d"] });
});

test.each([
  ["9007199254740993", "9007199254740993", "9007199254740992"],
  ['"A-1 \\u00e9"', "A-1 é", "a-1 é"],
  ['"101"', 101, 10],
  ["25.0", "25", "250"],
])("the key %s is found as %j and not as %j", async (stored, typed, other) => {
  const r = await operated();
  await r.send({ added: `{"nested":{"id":0},"id":${stored}},{"id":null},{},{"id":"\\ud800"}` });
  expect((await r.explain("A", typed)).changes).toHaveLength(1);
  expect((await r.explain("A", other)).changes).toHaveLength(0);
});

test("an update that changes a row's key is found by both", async () => {
  const r = await operated();
  await r.send({ updated: `{"before":${row(1)},"after":${row(2)}}` });
  expect([reasons(await r.explain("A", 1)), reasons(await r.explain("A", 2))]).toEqual([["no_rule"], ["no_rule"]]);
});

test("a held delivery is in the outbox, and then published, discarded or dead", async () => {
  const r = await operated({ outbox: { itemsMax: 1 } });
  for (const name of ["A", "B", "C"]) await r.subscribe(name);
  r.broken.add(inbox("A")).add(inbox("B"));
  await r.send({ added: row(1) });
  await r.send({ added: row(2) });
  await r.clock.advance(1_000);
  expect(await r.explain("A", 1)).toMatchObject({ reason: "in_outbox", detail: expect.stringContaining("refused") });
  expect(await r.explain("A", 2)).toMatchObject({
    reason: "dead_letter",
    detail: expect.stringContaining("outbox_full"),
  });
  expect((await r.explain("C", 1)).reason).toBe("published");
  const { inboxes, inbox_count } = await r.get("/admin/status?limit=1");
  expect(inbox_count).toBe(3);
  expect(inboxes).toMatchObject([
    {
      agent: "apps/depot/A",
      topic_name: inbox("A"),
      rules: 1,
      backlog: 1,
      dead_letters: 1,
      oldest_at: Date.UTC(2026, 0, 1),
    },
  ]);
  expect(await r.get("/metrics")).toMatch(/^drasi_router_outbox_deliveries 2$/m);

  await r.unsubscribe("B");
  r.broken.clear();
  await r.clock.advance(20_000);
  expect([(await r.explain("A", 1)).reason, (await r.explain("B", 1)).reason]).toEqual([
    "published",
    "stale_incarnation",
  ]);
  await r.post("/admin/dead-letters/redrive", {});
  expect(await r.explain("A", 2)).toMatchObject({ reason: "published", detail: expect.stringContaining("redriven") });

  const [decisions, metrics] = [await r.get("/admin/decisions?from=0&limit=100"), await r.get("/metrics")];
  expect(new Set(decisions.decisions.map(({ kind }) => kind))).toEqual(
    new Set(["rule_added", "publish_failed", "routed", "dead_letter", "rule_removed", "discarded", "redriven"]),
  );
  expect(await r.get(`/admin/decisions?from=${decisions.next}`)).toMatchObject({ decisions: [], next: decisions.next });
  expect(metrics).toContain('drasi_router_deliveries_total{query="q"} 6');
  expect(metrics).toContain('drasi_router_dead_letters_total{reason="outbox_full"} 2');
  expect(JSON.stringify([decisions, metrics, r.log.lines, await r.get("/admin/dead-letters")])).not.toContain(
    "PRIVATE",
  );
});

test("the record keeps as many decisions as it may, and then says from when it knows", async () => {
  const r = await operated({ decisionsMax: 3 });
  for (const id of [1, 2, 3]) await r.clock.advance(1_000).then(() => r.send({ added: row(id) }));
  expect(await r.explain("A", 1)).toMatchObject({ reason: "no_rule", unknown_before: Date.UTC(2026, 0, 1) });
  for (const id of [4, 5, 6, 7]) await r.clock.advance(1_000).then(() => r.send({ added: row(id) }));
  expect(await r.explain("A", 4)).toMatchObject({
    reason: "never_received",
    unknown_before: Date.UTC(2026, 0, 1) + 4_000,
  });
  expect((await r.explain("A", 5)).reason).toBe("no_rule");
});

test("an unknown query adds no label, and a question that cannot be answered says why", async () => {
  const r = await operated({
    queries: { q: { title: "T", description: "D", key: ["depot", "id"] }, bare: { title: "T", description: "D" } },
  });
  await r.send({ queryId: "invented" });
  expect(await r.get("/metrics")).toContain('drasi_router_events_total{query="",outcome="dropped"} 1');
  const ask = (fields) =>
    r.http("POST", "/admin/explain", { query_id: "q", agent: "a/b/c", key: { id: "PRIVATE" }, ...fields });
  const answers = [
    await ask({}),
    await ask({ query_id: "bare" }),
    await ask({ query_id: "none" }),
    await ask({ agent: "c" }),
  ];
  expect(answers.map(({ status, body }) => [status, body.message])).toEqual([
    [422, "Give a value for exactly these key columns: depot, id."],
    [422, "The query's file names no key columns. Add key to it."],
    [404, "This router has no such query."],
    [422, "agent: must be <namespace>/<app-id>/<agent-name>."],
  ]);
});
