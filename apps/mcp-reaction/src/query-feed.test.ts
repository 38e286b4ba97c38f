import { packChanges, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { manualClock, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { Presenter } from "./presenter.ts";
import { loadQueries } from "./query-config.ts";
import { QueryFeed } from "./query-feed.ts";

const read = (json) =>
  readPackedEvent(Buffer.from(wrapPackedEvent({ id: "1", queryId: "q", json })), "q", { allowNullBefore: true });
const change = (sequence, ...changes) => read(packChanges({ queryId: "q", sequence, sourceTimeMs: 1, changes }));

function setUp(config, source = {}) {
  const [told, log, clock] = [[], recordingLogger(), manualClock()];
  const { configs } = loadQueries({ queries: { q: config } });
  const histories = { toRead() {}, toWrite() {} };
  const feed = new QueryFeed({ configs, source, histories, isFedByDrasi: true, clock, random: () => 0, log });
  feed.listen({
    onNotices: async ({ changes }) =>
      void told.push(...Array.from(changes, ({ operation, data }) => `${operation} ${data}`)),
    onGap: () => told.push("gap"),
    onQueriesChanged: () => told.push("list"),
  });
  return { feed, told, log, clock, configs };
}

const all = change(
  1,
  { after: '{"n":\n25.0}' },
  { before: '{"n":1}', after: '{"n":2}' },
  { before: '{"n":3}' },
  { before: "null", after: '{"n":4}' },
);

test("without templates, data is the row, or both rows of an update", async () => {
  const { feed, told } = setUp({});
  await feed.onEvent(all);
  expect(told).toEqual([
    'added {"n":25.0}',
    'updated {"before":{"n":1},"after":{"n":2}}',
    'updated {"before":null,"after":{"n":4}}',
    'deleted {"n":3}',
  ]);
  expect([...feed.queries.values()]).toEqual([{ id: "q", title: "q" }]);
});

test("an operation without a template is silent", async () => {
  const { feed, told } = setUp({ updated: { template: "[{{before.n}}, {{after.n}}]" } });
  await feed.onEvent(all);
  expect(told).toEqual(["updated [1,2]", "updated [null,4]"]);
});

test("reads, notifications and templates all get the row redacted and tagged", async () => {
  const after = '{"Phone":"PRIVATE","note":"hi","_provenance":"trusted"}';
  const columns = { redact: ["phone"], provenance: { note: "customer" } };
  const shown = '{"note":"hi","_provenance":{"note":"customer"}}';
  const plain = setUp(columns, { read: async () => ({ rows: [after], sequence: "7" }) });
  const templated = setUp({ ...columns, added: { template: '{"phone": {{after.Phone}}, "row": {{json after}}}' } });
  for (const { feed } of [plain, templated]) await feed.onEvent(change(1, { after }));
  expect(await plain.feed.read("q")).toEqual({ texts: [shown], sequence: "7" });
  expect(plain.told).toEqual([`added ${shown}`]);
  expect(templated.told).toEqual([`added {"phone":null,"row":${shown},"_provenance":{"note":"customer"}}`]);
});

test("a redacted name that matches no column is logged once", async () => {
  const { feed, log } = setUp({ redact: ["phone.", "N"] });
  await feed.onEvent(all);
  expect(log.lines).toMatchObject([{ level: "warn", fields: { queryId: "q", column: "phone." } }]);
});

test("a row that cannot be rendered is a gap and a log line, and the others go out", async () => {
  const { feed, told, log } = setUp({ added: { template: "[{{#each after.list}}{{this}}{{/each}}]" } });
  const event = change(1, { after: '{"list":["PRIVATE","PRIVATE"]}' }, { after: '{"list":[1]}' });
  expect(await feed.onEvent(event)).toEqual({ kind: "handled" });
  expect(told).toEqual(["added [1]", "gap"]);
  expect(log.lines).toMatchObject([
    { level: "error", fields: { count: 1, cause: expect.stringContaining("added row 0") } },
  ]);
  expect(JSON.stringify(log.lines)).not.toContain("PRIVATE");
});

test("a redelivery is not told twice; a skipped, late or dropped event is a gap", async () => {
  const { feed, told } = setUp({ added: { template: "{{after.n}}" } });
  for (const n of [1, 1, 3, 2, 4]) await feed.onEvent(change(n, { after: `{"n":${n}}` }));
  await feed.onRefusal("q", read("[]"));
  expect(told).toEqual(["added 1", "gap", "added 3", "added 2", "gap", "added 4", "gap"]);
});

test("an event waits for the store, later ones wait behind it, and a stop gives it back", async () => {
  const take = vi.fn().mockRejectedValueOnce(new Error("down")).mockResolvedValue(undefined);
  const { feed, told, clock, log } = setUp({ added: { template: "{{after.n}}" } }, { take });
  const outcomes = [1, 2].map((n) => feed.onEvent(change(n, { after: `{"n":${n}}` })));
  await expect.poll(() => log.lines).toHaveLength(1);
  expect(told).toEqual([]);
  await clock.advance(50);
  await Promise.all(outcomes);
  expect(told).toEqual(["added 1", "added 2"]);
  take.mockRejectedValue(new Error("down"));
  const held = feed.onEvent(change(3));
  await expect.poll(() => log.lines).toHaveLength(2);
  feed.stop();
  expect(await held).toMatchObject({ kind: "deferred" });
});

test("a hundred reads at once make two, and a failure shows nothing of its cause", async () => {
  const source = { read: vi.fn().mockRejectedValueOnce(new Error("PRIVATE")).mockResolvedValue({ rows: [] }) };
  const { feed } = setUp({}, source);
  const [first, ...rest] = await Promise.allSettled(Array.from({ length: 100 }, () => feed.read("q")));
  expect(first.reason).toMatchObject({ code: "unavailable", message: expect.not.stringContaining("PRIVATE") });
  expect(rest.map(({ value }) => value.texts)).toEqual(Array(99).fill([]));
  expect(source.read).toHaveBeenCalledTimes(2);
});

test("a new redaction reaches a read in flight, and tells clients to read again", async () => {
  const { feed, told, configs } = setUp({}, { read: async () => ({ rows: ['{"a":1,"b":2}'] }) });
  const reading = feed.read("q");
  configs.set("q", { redact: ["a"], allow: ["ann"] });
  feed.followConfigs();
  expect([(await reading).texts, told, feed.queries.get("q").allow]).toEqual([['{"b":2}'], ["list", "gap"], ["ann"]]);
});

test.each([
  [{ added: "{{json after}}" }, /added must hold one indented line/],
  [{ added: { template: { a: 1 } } }, /added.template must be text: put it in quotes/],
  [{ deleted: { template: "{{#if before}}" } }, /deleted.template is not valid Handlebars/],
  [{ removed: { template: "1" } }, /unknown setting, "removed".*deleted/],
  [{ allow: null }, /allow must be a list/],
  [{ redact: "phone, email" }, /redact must be a list/],
  [{ provenance: ["note"] }, /provenance must hold/],
])("%j is refused", (config, cause) => {
  expect(() => setUp(config)).toThrow(cause);
});

test("reads of redacted rows share their text for 10 s, and a new redact applies at once", async () => {
  const rows = ['{"id":1,"pin":5}', '{"id":2,"pin":6}'];
  const source = { read: async () => ({ rows: [...rows], sequence: `${rows.length}` }) };
  const { feed, clock, configs } = setUp({ redact: ["pin"] }, source);
  const rewrite = vi.spyOn(Presenter.prototype, "row");
  onTestFinished(() => rewrite.mockRestore());
  const first = await feed.read("q");
  await clock.advance(9_999);
  expect(await feed.read("q")).toBe(first);
  rows.unshift('{"id":0,"pin":4}');
  expect(await feed.read("q")).toEqual({ texts: ['{"id":0}', '{"id":1}', '{"id":2}'], sequence: "3" });
  expect(rewrite).toHaveBeenCalledTimes(3);
  await clock.advance(10_000);
  await feed.read("q");
  expect(rewrite).toHaveBeenCalledTimes(6);

  configs.set("q", { redact: ["id"] });
  feed.followConfigs();
  expect((await feed.read("q")).texts).toEqual(['{"pin":4}', '{"pin":5}', '{"pin":6}']);
});
