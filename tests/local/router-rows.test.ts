import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { describe, expect, test, vi } from "vitest";
import { SortedRows } from "../../apps/router/src/rows/sorted-rows.ts";
import { mockViewService, reader, readPages, readRows, textsOf } from "../support/current-rows.ts";
import { testScope } from "../support/index.ts";
import { gate, range } from "../support/rig.ts";
import { byTurns, idRows, inserts, keyed, rowsRig } from "../support/rows-rig.ts";

const refusal = (code, message = /./) => ({ code, message: expect.stringMatching(message) });

async function withRows(rows, options = {}) {
  const rig = await rowsRig({ keepRows: true, ...options });
  await rig.send(1, inserts(rows));
  return rig;
}

function countSorts() {
  const sorts = vi.spyOn(SortedRows, "of");
  testScope().defer(() => sorts.mockRestore());
  return () => sorts.mock.calls.length;
}

describe("access", () => {
  const queries = { q: { ...keyed, allow: ["depot"], columns: ["id"] }, open: { ...keyed, columns: ["n"] } };
  const from = (appId) => ({ "dapr-caller-app-id": appId });
  const reads = (client) => [client.page({ queryId: "q" }), client.rowOf("q", { id: 0 }), client.expectRows("q")];
  const outcomes = (client) =>
    Promise.all(
      reads(client).map((read) =>
        read.then(
          () => "ok",
          ({ code }) => code,
        ),
      ),
    );
  const stranger = { ...reader, app_id: "other" };

  test.each([
    ["the allowed app", from("depot"), reader, "ok"],
    ["another app", from("other"), stranger, "unknown_query"],
    ["another app that names an allowed agent", from("other"), reader, "unknown_query"],
    ["the allowed app for another app's agent", from("depot"), stranger, "unknown_query"],
    ["a caller with two names", from("depot, other"), reader, "unknown_query"],
    ["a caller that came past the sidecar", {}, reader, "unknown_query"],
    ["a wrong token", { authorization: "Bearer wrong" }, reader, "unknown_query"],
    ["the admin token", { authorization: "Bearer the-admin-token-1" }, stranger, "ok"],
  ])("a query with allow answers %s as subscribe does", async (_, headers, subscriber, outcome) => {
    const rig = await withRows(idRows(1), { queries, isLocal: false, adminToken: "the-admin-token-1" });
    const client = rig.clientWith(headers, subscriber);
    expect(await outcomes(client)).toEqual([outcome, outcome, outcome]);
    expect([...(await client.columns()).keys()]).toEqual(outcome === "ok" ? ["open", "q"] : ["open"]);
  });

  test("with restrictCallers, an app may read only for its own agents", async () => {
    const rig = await withRows(idRows(1), { isLocal: false, restrictCallers: true });
    expect(await outcomes(rig.clientWith(from("depot")))).toEqual(Array(3).fill("ok"));
    expect(await outcomes(rig.clientWith(from("other")))).toEqual(Array(3).fill("invalid_arguments"));
  });

  test("an agent that one replica has retired is refused by the other at once", async () => {
    const one = await withRows(idRows(1), { replicas: true });
    const other = await rowsRig({ keepRows: true, replicas: true, world: one.world });
    expect(await readRows(other.client)).toHaveLength(1);
    expect((await one.post("/admin/subscribers/retire", JSON.stringify({ agent: "apps/depot/Reader" }))).status).toBe(
      200,
    );
    await expect(readRows(other.client)).rejects.toMatchObject(refusal("invalid_arguments", /retired/));
  });

  test.each([
    ["not JSON", "PRIVATE"],
    ["no subscriber", '{"read":"page","query_id":"q"}'],
    ["an unknown read", JSON.stringify({ read: "all", subscriber: reader })],
    [
      "a key cell that is an object",
      JSON.stringify({ read: "row", subscriber: reader, query_id: "q", key: { id: { PRIVATE: 1 } } }),
    ],
  ])("a request with %s is refused, and is not quoted", async (_, body) => {
    const { status, body: answer } = await (await withRows(idRows(1))).post("/rows", body);
    expect([status, JSON.parse(answer).code, answer.includes("PRIVATE")]).toEqual([422, "invalid_arguments", false]);
  });

  test("list_queries does not show columns", async () => {
    const { router } = await rowsRig({ queries });
    expect((await router.callTool("list_queries")).structuredContent.queries[0]).toEqual({
      query_id: "open",
      title: "T",
      description: "D",
    });
  });
});

describe("pages", () => {
  test("give each row that stays once, though another reader brings newer rows between them", async () => {
    const rig = await withRows(idRows(2_000));
    let sequence = 1;
    const pages = await readPages(rig.client, {}, async () => {
      await rig.send(++sequence, [{ before: `{"id":${sequence}}` }, { after: `{"id":-${sequence}}` }]);
      await rig.clientWith({}).page({ queryId: "q" });
    });
    const texts = textsOf(pages);
    expect(pages.map((page) => page.sequence)).toEqual(range(pages.length, 1));
    expect(new Set(texts).size).toBe(texts.length);
    expect(texts).toEqual(expect.arrayContaining(idRows(2_000).slice(sequence + 1)));
  });

  test("are no older than the subscribe, or than a resumed read", async () => {
    const rig = await withRows(idRows(1_200));
    const next = (client, page) => client.page({ queryId: "q", after: page.rows.at(-1).position });
    const first = await rig.client.page({ queryId: "q" });
    await rig.send(2, inserts(['{"id":-2}']));
    const second = await next(rig.client, first);
    await rig.subscribe();
    const third = await next(rig.client, second);
    await rig.send(3, inserts(['{"id":-3}']));
    const resumed = await next(rig.clientWith({}), first);
    expect([first, second, third, resumed].map(({ sequence }) => sequence)).toEqual([1, 1, 2, 3]);
  });

  test("of 200,000 rows take one sort at each replica under a busy writer, and routing goes on meanwhile", async () => {
    const one = await withRows(idRows(200_000, ',"note":"some text"'), { replicas: true });
    const other = await rowsRig({ keepRows: true, replicas: true, world: one.world });
    await one.subscribe();
    const sorts = countSorts();
    let [sequence, lastTick, longestStall] = [1, process.cpuUsage(), 0];
    // Processor time, which a busy machine does not stretch.
    const ticker = setInterval(() => {
      longestStall = Math.max(longestStall, process.cpuUsage(lastTick).user);
      lastTick = process.cpuUsage();
    });
    testScope().defer(() => clearInterval(ticker));
    const began = process.cpuUsage();
    const pages = await readPages(byTurns(one, other), {}, async () => {
      await one.send(++sequence, [{ before: '{"id":0}', after: `{"id":0,"note":"${sequence}"}` }]);
      await new Promise(setImmediate);
    });
    const spent = process.cpuUsage(began).user;
    expect([pages.length, new Set(textsOf(pages)).size, sorts()]).toEqual([400, 200_000, 2]);
    expect(longestStall).toBeLessThan(spent / 8);
  });

  test("take one more sort, and not one each, when the source's count begins again", async () => {
    const view = Object.assign(await mockViewService(testScope()), { sequence: 9, rows: idRows(2_000) });
    const options = { viewService: view.address, replicas: true, world: memoryWorld() };
    const client = byTurns(await rowsRig(options), await rowsRig(options));
    await readPages(client, {}, () => void (view.sequence = 1));
    expect(view.reads).toBe(2);
  });
});

describe("limits", () => {
  const sizes = async ({ client }, request = {}) => (await readPages(client, request)).map(({ rows }) => rows.length);
  const sized = (id, bytes) => `{"id":${id},"x":"${"x".repeat(bytes - 15)}"}`;

  test("a page has 500 rows or 1 MiB, and a longer row goes alone", async () => {
    expect(await sizes(await withRows(idRows(501)))).toEqual([500, 1]);
    expect(await sizes(await withRows([sized(1, 2 ** 19), sized(2, 2 ** 19)]))).toEqual([2]);
    expect(await sizes(await withRows([sized(1, 2 ** 19), sized(2, 2 ** 19 + 1)]))).toEqual([1, 1]);
    expect(await sizes(await withRows([sized(1, 2 ** 21), sized(2, 2 ** 21)]))).toEqual([1, 1]);
  });

  test("500 rows may share a key, and they come in one page", async () => {
    const rig = await withRows(range(600).map((id) => `{"id":${id},"group":${Number(id < 500)}}`));
    expect(await sizes(rig, { key: ["group"] })).toSatisfy((found) => ["600", "500,100"].includes(`${found}`));
    await rig.send(2, inserts(['{"id":600,"group":1}']));
    await expect(sizes(rig, { key: ["group"] })).rejects.toMatchObject(refusal("invalid_arguments", /same key/));
  });

  test("a key may name 64 columns, and rows that lack one still come", async () => {
    const rig = await withRows(idRows(600));
    const key = (count) => range(count).map((at) => `c${at}`);
    expect(await sizes(rig, { key: key(64) })).toEqual([500, 100]);
    await expect(sizes(rig, { key: key(65) })).rejects.toMatchObject(refusal("invalid_arguments", /1 to 64/));
  });

  test("a result may be as long as readBytesMax", async () => {
    const rig = await withRows(['{"id":1}'], { readBytesMax: '[{"id":1}]'.length });
    expect(await sizes(rig)).toEqual([1]);
    await rig.send(2, [{ before: '{"id":1}', after: '{"id":10}' }]);
    await expect(sizes(rig)).rejects.toMatchObject(refusal("no_rows", /READ_BYTES_MAX/));
  });

  test("8 results are read at once, and a ninth is refused without waiting", async () => {
    const rig = await withRows(idRows(1));
    const [opened, sorts] = [gate(), countSorts()];
    rig.world.intercept(async (call, proceed) => (call.key.includes(":rows:") && (await opened), proceed()));
    const read = (at) => rig.client.page({ queryId: "q", key: [`c${at}`] });
    const reads = [...range(8), 0, 0].map(read);
    await expect(read(8)).rejects.toMatchObject(refusal("router_unreachable", /already reading 8/));
    opened.open();
    await Promise.all(reads);
    expect([(await read(8)).isLast, sorts()]).toEqual([true, 9]);
  });

  test.each([
    [31, 1],
    [32, 2],
  ])("32 sorted results are kept: after %i others, a read goes on at sequence %i", async (others, sequence) => {
    const rig = await withRows(idRows(501));
    const { rows } = await rig.client.page({ queryId: "q" });
    await rig.send(2, inserts(['{"id":-1}']));
    for (const at of range(others)) await rig.clientWith({}).page({ queryId: "q", key: [`c${at}`] });
    expect((await rig.client.page({ queryId: "q", after: rows.at(-1).position })).sequence).toBe(sequence);
  });

  test.each([
    [11, 1],
    [12, 2],
  ])(
    "256 MiB of sorted results are kept: after %i others of 20 MiB, a read goes on at sequence %i",
    async (others, sequence) => {
      const rig = await withRows(range(10).map((id) => sized(id, 2 ** 21)));
      const { rows } = await rig.client.page({ queryId: "q" });
      await rig.send(2, inserts(['{"id":-1}']));
      for (const at of range(others)) await rig.clientWith({}).page({ queryId: "q", key: Array(at + 2).fill("id") });
      expect((await rig.client.page({ queryId: "q", after: rows.at(-1).position })).sequence).toBe(sequence);
    },
  );

  test("a sorted result is kept for a minute after its last page, and not past a stop", async () => {
    const clock = manualClock();
    const world = memoryWorld({ clock });
    const rig = await withRows(idRows(2_000), { world });
    const waits = [59_999, 59_999, 60_000];
    const pages = await readPages(rig.client, {}, () => clock.advance(waits.shift()));
    expect(pages.map(({ at }) => at - pages[0].at)).toEqual([0, 0, 0, 179_998]);
    await rig.router.stop();
    expect(clock.timerCount()).toBe(0);
  });
});
