// Both sides of the limits that no test of their own subject holds. docs/reference/limits.md lists them all.
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GiveUp } from "@drasi-agent-router/consumer";
import { packChanges, readPackedEvent, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { expect, test } from "vitest";
import { readDocument } from "../../apps/cli/src/operating/document-file.ts";
import { faultOf, newEventRecord, recordEvent } from "../../packages/reaction/src/rows/event-record.ts";
import { KeptRows } from "../../packages/reaction/src/rows/kept-rows.ts";
import { viewService } from "../../packages/reaction/src/rows/view-service.ts";
import { KeyCaps } from "../../packages/consumer/src/schedule/key-caps.ts";
import { adminOf } from "../support/agents/operator.ts";
import { listen } from "../support/commands.ts";
import { testScope } from "../support/index.ts";
import { operated } from "../support/operated-router.ts";
import { delivery, range, rig, subscribed } from "../support/rig.ts";

const MiB = 1024 * 1024;
const unpaced = { pacing: { batchSize: 1, wakesMax: 100_000 } };

test("an agent takes a delivery of 40 MiB, and no longer", async () => {
  const { r, agent, incarnation } = await subscribed();
  const answer = (bytes) => r.deliver(agent, delivery({ incarnation }).padEnd(bytes));
  expect([await answer(40 * MiB), await answer(40 * MiB + 1)]).toEqual(["SUCCESS", "DROP"]);
});

test("a journal takes changes up to its bound, and asks for the next again", async () => {
  const { r, agent, incarnation } = await subscribed({ journal: { itemsMax: 2 } });
  await agent.pause();
  const answers = [];
  for (const seq of range(3)) answers.push(await r.deliver(agent, delivery({ incarnation, seq })));
  expect(answers).toEqual(["SUCCESS", "SUCCESS", "RETRY"]);
});

test.each(["key", "changed"])("column lists may name 64 columns of 256 characters: %s", async (option) => {
  const agent = await (await rig()).start();
  const columns = (count, length) => ({ [option]: range(count).map((n) => `${n}`.padEnd(length, "x")) });
  for (const over of [columns(65, 256), columns(64, 257)]) {
    await expect(agent.subscribe("parcels", over)).rejects.toMatchObject({ code: "invalid_arguments" });
  }
  await agent.subscribe("parcels", columns(64, 256));
});

test.each(["concurrency", "batchSize"])("pacing may be set up to 1,000: %s", async (option) => {
  const r = await rig();
  expect(() => r.create({ pacing: { [option]: 1_000 } })).not.toThrow();
  expect(() => r.create({ pacing: { [option]: 1_001 } })).toThrow(`pacing.${option}`);
});

test("no new wake starts while 100 wait for a retry", async () => {
  const retry = { attemptsMax: 5, initialMs: 3_600_000, maxMs: 3_600_000 };
  const pacing = { ...unpaced.pacing, concurrency: 1 };
  const { r, wakes, clock } = await subscribed({ pacing, retry, onWake: () => Promise.reject(new Error("no")) });
  await r.emit({ added: range(101).map((id) => ({ id })) });
  await clock.advance(60_000);
  expect(wakes).toHaveLength(100);
});

test("the per-key cap remembers 20,000 keys", () => {
  const [caps, terms] = [new KeyCaps(), { cap: { wakesMax: 1, periodMs: 10 }, nowMs: 0, predates: () => false }];
  const [woken, next] = [0, 1].map((id) => ({ id, sequence: id }));
  const heldUntil = (key) => caps.heldUntilMs(key, next, terms);
  for (const key of range(20_000)) caps.noteWake(`${key}`, { woken, newest: woken }, terms);
  expect(heldUntil("0")).toBe(10);
  caps.noteWake("one more", { woken, newest: woken }, terms);
  expect([heldUntil("0"), heldUntil("1")]).toEqual([undefined, 10]);
});

test("a reason for giving up is kept to 200 characters", async () => {
  const onWake = ({ changes }) => Promise.reject(new GiveUp("x".repeat(changes[0].after.length)));
  const { r, agent } = await subscribed({ ...unpaced, onWake });
  await r.emit({ added: [{ length: 200 }, { length: 201 }] });
  await r.drained(agent, 2);
  expect((await r.deadLetters(agent)).map(({ detail }) => detail.length)).toEqual([200, 200]);
});

test("an agent explains a row's last 100 changes", async () => {
  const { r, agent } = await subscribed({}, { key: ["id"] });
  await agent.pause();
  const firstShown = async () => (await agent.explain({ queryId: "parcels", key: { id: 1 } })).changes[0].eventId;
  await r.emit({ added: range(100).map((n) => ({ id: 1, n })) });
  await r.clock.until(async () => (await agent.status()).waiting === 100);
  const first = await firstShown();
  await r.emit({ added: [{ id: 1 }] });
  await r.clock.until(async () => (await agent.status()).waiting === 101);
  expect([first, await firstShown()]).toEqual(["drasi:v1:parcels:1:i:0", "drasi:v1:parcels:1:i:1"]);
});

test("the router explains a row's last 20 changes", async () => {
  const r = await operated();
  const shown = [];
  for (const _ of range(21)) {
    await r.send({ added: '{"id":1}' });
    shown.push((await r.explain("A", 1)).changes.length);
  }
  expect(shown.slice(-3)).toEqual([19, 20, 20]);
});

test.each([
  ["GET /admin/status?limit=", 10_000],
  ["GET /admin/decisions?limit=", 1_000],
  ["GET /admin/dead-letters?limit=", 1_000],
])("a page may be as long as its limit: %s%i", async (route, most) => {
  const { http } = await operated();
  const status = async (limit) => (await http(...`${route}${limit}`.split(" "))).status;
  expect([await status(most), await status(most + 1)]).toEqual([200, 422]);
});

test("a redrive may name 1,000 letters, and go at 1,000 a second", async () => {
  const r = await operated();
  await r.send({ added: '"not a row"' });
  const [{ id }] = (await r.get("/admin/dead-letters")).dead_letters;
  const status = async (count, per_second) =>
    (await r.http("POST", "/admin/dead-letters/redrive", { ids: Array(count).fill(id), per_second })).status;
  expect([await status(1_000, 1_000), await status(1_001, 1_000), await status(1_000, 1_001)]).toEqual([200, 422, 422]);
});

test("an import's body may be 4 MiB at the router and 16 MiB at an agent", async () => {
  const [{ http }, call] = [await operated(), await adminOf((await subscribed()).agent)];
  const body = (bytes) => '{"document":{}}'.padEnd(bytes);
  const answers = [
    await http("POST", "/admin/import", body(4 * MiB)),
    await http("POST", "/admin/import", body(4 * MiB + 1)),
    await call("POST /admin/import", body(16 * MiB)),
    await call("POST /admin/import", body(16 * MiB + 1)),
  ];
  expect(answers.map(({ status }) => status)).toEqual([422, 413, 422, 413]);
});

test("import reads a file of 256 MiB, and no longer", async () => {
  const path = join(testScope().directory(), "zeros");
  writeFileSync(path, "");
  truncateSync(path, 256 * MiB);
  await expect(readDocument(path)).rejects.toThrow("is not UTF-8 text");
  truncateSync(path, 256 * MiB + 1);
  await expect(readDocument(path)).rejects.toThrow("is over 256 MiB");
});

test("100 runs of missing sequences are waited for, and no more", () => {
  const history = newEventRecord("whole");
  const arrive = (n) => recordEvent(history, { kind: "change", sequence: `${2 * n}`, sourceTimeMs: "1" }, `${n}`, true);
  for (const n of range(101)) arrive(n);
  expect(faultOf(history)).toContain("has not arrived");
  arrive(101);
  expect(faultOf(history)).toContain("could not be used");
});

test("256 events are remembered, and no more", () => {
  const history = newEventRecord("whole");
  const arrive = (n) => recordEvent(history, { kind: "change", sequence: `${n}`, sourceTimeMs: "1" }, `${n}`, false);
  for (const n of range(257)) arrive(n);
  expect([arrive(1), arrive(0)]).toEqual(["repeat", "next"]);
});

test("kept rows may be four times as long as a read", async () => {
  async function faultWith(length) {
    const kept = new KeptRows({ storage: memoryWorld().backend(), bytesMax: 100, isFedByDrasi: false });
    const changes = [{ after: `{"a":"${"x".repeat(length - 8)}"}` }];
    const json = packChanges({ queryId: "q", sequence: 1, sourceTimeMs: 1, changes });
    await kept.take(readPackedEvent(Buffer.from(wrapPackedEvent({ id: "1", queryId: "q", json })), "q"));
    return kept.read("q").catch(({ code }) => code);
  }
  // A row counts three characters more than its text.
  expect([await faultWith(397), await faultWith(398)]).toEqual(["too_large", "incomplete"]);
});

test("Drasi's description of a query may be 1 MiB", async () => {
  let bytes = MiB;
  const url = await listen((request, response) =>
    response.end(request.url.startsWith("/v1/") ? '{"spec":{"container":"c"}}'.padEnd(bytes) : '[{"header":{}}]'),
  );
  const source = viewService({ apiUrl: url, viewUrl: url }, { bytesMax: 100, timeoutMs: 1 }, manualClock());
  expect((await source.read("q")).rows).toEqual([]);
  bytes++;
  await expect(source.read("q")).rejects.toMatchObject({ code: "too_large" });
});
