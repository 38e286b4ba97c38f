import * as consumer from "@drasi-agent-router/consumer";
import { agentInboxTopic, decodeJson } from "@drasi-agent-router/contracts";
import { createRouter } from "@drasi-agent-router/router";
import { rowKeyHash } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { startTestRouter } from "@drasi-agent-router/testing";
import { describe, expect, test, vi } from "vitest";
import {
  mockViewService,
  reader,
  readPages,
  readRows,
  rowsClient,
  signalJson,
  textsOf,
} from "../support/current-rows.ts";
import { mockDrasiServer } from "../support/drasi-server.ts";
import { eventually, spawnCommand, testScope } from "../support/index.ts";
import { failing } from "../support/rig.ts";
import { byTurns, idRows, inserts, keyed, rowsRig } from "../support/rows-rig.ts";
import { sqliteFile, sqlQuery } from "../support/sqlite-source.ts";

const firstPage = ({ client }) => client.page({ queryId: "q" });
const notReady = (cause) => ({ code: "router_unreachable", message: expect.stringMatching(cause) });
const delivered = ({ world }) => world.messages(agentInboxTopic("local/router", reader)).length;

describe("a SQL query", () => {
  function tickets(count) {
    const file = sqliteFile(
      testScope(),
      `CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT);
       WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < ${count}) INSERT INTO t SELECT id, 'new' FROM n`,
    );
    return { file, options: { database: file.path, queries: { q: sqlQuery("SELECT id, note FROM t") } } };
  }

  test("gives its rows at their sequence, one row by its key, and its own columns", async () => {
    const { file, options } = tickets(2);
    const rig = await rowsRig({ ...options, queries: { q: { ...options.queries.q, columns: ["stale"] } } });
    expect(await firstPage(rig)).toMatchObject({ sequence: 0, isLast: true, rows: { length: 2 } });
    await rig.subscribe();
    file.exec("INSERT INTO t VALUES (9007199254740993, 'big')");
    await eventually(() => delivered(rig) === 1);
    const big = '{"id":9007199254740993,"note":"big"}';
    const pages = await readPages(rig.client);
    expect([pages[0].sequence, textsOf(pages)]).toEqual([1, ['{"id":1,"note":"new"}', '{"id":2,"note":"new"}', big]]);
    const found = [{ id: 9007199254740993n }, { note: "big" }, { id: 9007199254740992n }];
    expect(await Promise.all(found.map((key) => rig.client.rowOf("q", key)))).toEqual([big, big, undefined]);
    expect(await rig.client.columns()).toEqual(new Map([["q", ["id", "note"]]]));
  });

  test("that has never been read has no rows yet, which is not an empty result", async () => {
    const { options } = tickets(1);
    const rig = await rowsRig({ ...options, queries: { q: sqlQuery("SELECT id FROM gone") } });
    await expect(firstPage(rig)).rejects.toMatchObject(notReady(/not been read yet/));
  });

  test("is served by a replica that stands by, which reads from the store only what is new", async () => {
    const { file, options } = tickets(20_000);
    const holder = await rowsRig({ ...options, replicas: true });
    const standby = await rowsRig({ ...options, replicas: true, world: holder.world });
    await holder.subscribe();
    expect(await readRows(standby.client)).toHaveLength(20_000);
    expect(await standby.client.columns()).toEqual(new Map([["q", ["id", "note"]]]));
    let bytesRead = 0;
    holder.world.intercept(async (call, proceed) => {
      const result = await proceed();
      if (call.backend === standby.process && /:sql:.*\.\d+$/.test(call.key)) bytesRead += result?.value.length ?? 0;
      return result;
    });
    // The second is long enough to start a new page.
    for (const [turn, note] of ["short", "x".repeat(9_000), "last"].entries()) {
      file.exec(`INSERT INTO t VALUES (-${turn}, '${note}')`);
      await eventually(() => delivered(holder) === turn + 1);
      expect(await standby.client.rowOf("q", { id: -turn })).toContain(note);
    }
    expect([bytesRead > 9_000, bytesRead < 20_000]).toEqual([true, true]);

    // Enough to have the log written afresh.
    for (const note of ["second", "third", "fourth"]) {
      file.exec(`UPDATE t SET note = '${note}'`);
      await eventually(async () => (await standby.client.rowOf("q", { id: 1 })).includes(note));
    }
    const [own, copied] = [await readPages(holder.client), await readPages(standby.client)];
    expect([copied[0].sequence, textsOf(copied).join() === textsOf(own).join()]).toEqual([own[0].sequence, true]);
  });
});

describe("kept rows", () => {
  test("have the positions that an agent computes, whatever the order of the key", async () => {
    const rig = await rowsRig({ keepRows: true });
    const rows = ['{"a":"é\\"","id":9007199254740993}', '{"a":true,"id":25.0}', '{"a":1.50,"id":"x"}'];
    await rig.send(1, inserts(rows));
    const { rows: found } = await rig.client.page({ queryId: "q", key: ["id", "a"] });
    const expected = rows.map((json) => ({
      json,
      position: rowKeyHash("", ["a", "id"], decodeJson(json, { numbers: "value" })),
    }));
    expect(found).toEqual(expected.sort((a, b) => (a.position < b.position ? -1 : 1)));
  });

  test("follow a sender whose before is not exact, by key, and outlive the router", async () => {
    const rig = await rowsRig({ keepRows: true });
    expect(await firstPage(rig)).toMatchObject({ sequence: 0, rows: [] });
    const answers = [
      await rig.send(1, inserts(idRows(3, ',"n":0'))),
      await rig.send(2, [{ after: '{"id":0,"n":1}' }, { before: '{"id":1}', after: '{"id":1,"n":2}' }]),
      await rig.send(3, [{ before: '{"id":"2"}' }, { before: '{"id":7}' }, { before: '{"id":8}', after: '{"id":8}' }]),
    ];
    expect(answers).toEqual(["SUCCESS", "SUCCESS", "SUCCESS"]);
    await rig.router.stop();
    const again = await rowsRig({ keepRows: true, world: rig.world });
    expect(await readRows(again.client)).toEqual(['{"id":0,"n":1}', '{"id":1,"n":2}', '{"id":8}']);
    expect([await again.client.rowOf("q", { id: "1" }), await again.client.rowOf("q", { id: 2 })]).toEqual([
      '{"id":1,"n":2}',
      undefined,
    ]);
    expect(rig.world.state.keys().filter((key) => key.includes(":rows:"))).toEqual([
      expect.stringMatching(/^drasi-agent-router:rows:/),
    ]);
  });

  test("from Drasi need its bootstrap, wait for a late event, and take in rows that wake nobody", async () => {
    const rig = await rowsRig({
      keepRows: true,
      isFedByDrasi: true,
      queries: { q: { ...keyed, skipBootstrap: true } },
    });
    await expect(firstPage(rig)).rejects.toMatchObject(notReady(/bootstrap was never seen/));
    await rig.subscribe();
    await rig.deliver(signalJson(1, "bootstrapStarted"));
    const results = { addedResults: [{ id: 1 }], updatedResults: [], deletedResults: [] };
    await rig.deliver(JSON.stringify({ kind: "change", queryId: "q", sequence: 2, sourceTimeMs: 0, ...results }));
    await rig.deliver(signalJson(3, "bootstrapCompleted"));
    await rig.send(5, inserts(['{"id":5}']));
    const reading = readRows(rig.client);
    setTimeout(() => void rig.send(4, inserts(['{"id":4}'])), 50);
    expect(await reading).toEqual(['{"id":1}', '{"id":4}', '{"id":5}']);
    await eventually(() => delivered(rig) === 2);
  });

  test("are stored before their event is routed", async () => {
    const rig = await rowsRig({ keepRows: true });
    await rig.subscribe();
    const mend = rig.world.intercept(failing(({ key }) => key.includes(":rows:")));
    expect([await rig.send(1, inserts(['{"id":"PRIVATE"}'])), delivered(rig)]).toEqual(["RETRY", 0]);
    await expect(firstPage(rig)).rejects.toMatchObject(notReady(/state store failed/));
    mend();
    expect([await rig.send(1, inserts(['{"id":"PRIVATE"}'])), delivered(rig)]).toEqual(["SUCCESS", 1]);
    expect(await readRows(rig.client)).toHaveLength(1);
    expect(JSON.stringify(rig.log.lines)).not.toContain("PRIVATE");
  });

  test("are shared by replicas that take events at once, and neither loads them all again", async () => {
    const options = { keepRows: true, isFedByDrasi: true, replicas: true, world: memoryWorld() };
    const rigs = [await rowsRig(options), await rowsRig(options)];
    await rigs[0].deliver(signalJson(1, "bootstrapStarted"));
    await rigs[0].send(2, inserts(idRows(20_000, ',"n":0')));
    await rigs[1].deliver(signalJson(3, "bootstrapCompleted"));
    const firstPages = new Set(options.world.state.keys().filter((key) => /:rows:\w+:\w+:/.test(key)));
    let rereads = 0;
    options.world.intercept((call, proceed) => ((rereads += Number(firstPages.has(call.key))), proceed()));
    const long = `"${"x".repeat(3_000)}"`;
    const update = (id) => [{ before: `{"id":${id},"n":0}`, after: `{"id":${id},"n":${long}}` }];
    for (let id = 0; id < 40; id += 2) {
      expect(await Promise.all(rigs.map((rig, at) => rig.send(4 + id + at, update(id + at))))).toEqual([
        "SUCCESS",
        "SUCCESS",
      ]);
    }
    const expected = idRows(20_000, ',"n":0').map((row, id) => (id < 40 ? update(id)[0].after : row));
    for (const client of [rigs[0].client, rigs[1].client, byTurns(...rigs)]) {
      expect((await readRows(client)).join() === expected.toSorted().join()).toBe(true);
    }
    expect([firstPages.size > 1, rereads]).toEqual([true, 0]);
    expect(await readRows((await rowsRig(options)).client)).toHaveLength(20_000);
  });

  test("serve --rows-from events keeps them", async () => {
    const scope = testScope();
    const path = `${scope.directory()}/drasi.db`;
    const child = spawnCommand(scope, { args: ["serve", "--embedded", path, "--port", "0", "--rows-from", "events"] });
    const { url } = JSON.parse(await child.waitForLine("The router is ready."));
    await spawnCommand(scope, { args: ["emit", "--url", url, "--query", "late-parcels", "--after", '{"parcelId":1}'] })
      .exited;
    const backend = embedded({ path, routerUrl: url });
    scope.defer(() => backend.close());
    expect(await readRows(rowsClient(backend), { queryId: "late-parcels" })).toEqual(['{"parcelId":1}']);
  });
});

describe("Drasi's view service", () => {
  test("is read again until it has what any replica has routed", async () => {
    const view = Object.assign(await mockViewService(testScope()), { sequence: 6, rows: ['{"id":1}'] });
    const options = { viewService: view.address, replicas: true, world: memoryWorld() };
    const [one, other] = [await rowsRig(options), await rowsRig(options)];
    await one.send(7, inserts(['{"id":25.0}']));
    const reading = readPages(other.client);
    await eventually(() => view.reads > 1);
    Object.assign(view, { sequence: 7, rows: ['{"id":1}', '{"id":25.0}'] });
    const pages = await reading;
    expect([pages[0].sequence, textsOf(pages)]).toEqual([7, view.rows]);
    expect(await other.client.rowOf("q", { id: 25 })).toBe('{"id":25.0}');
  });

  test("is refused while it stays behind or bootstraps, and served once the count has begun again", async () => {
    const view = Object.assign(await mockViewService(testScope()), { sequence: 2 });
    const rig = await rowsRig({ viewService: view.address });
    await rig.send(7, inserts(['{"id":1}']));
    await expect(firstPage(rig)).rejects.toMatchObject(notReady(/at sequence 2, and 7 has been routed/));
    await rig.deliver(signalJson(1, "bootstrapStarted").replace('"sourceTimeMs":1', '"sourceTimeMs":9'));
    view.state = null;
    await expect(firstPage(rig)).rejects.toMatchObject(notReady(/bootstrapping/));
    view.state = "running";
    expect((await firstPage(rig)).sequence).toBe(2);
  });
});

test("a Drasi Server's rows have no sequence, and one read of it serves every page", async () => {
  const server = await mockDrasiServer(testScope());
  server.results = `{"success":true,"data":[${idRows(1_200).join()}],"error":null}`;
  const rig = await rowsRig({ drasiServer: server.url });
  const pages = await readPages(rig.client, {}, () => void (server.status = 500));
  expect([pages.map(({ sequence }) => sequence), textsOf(pages)]).toEqual([[null, null, null], idRows(1_200).sort()]);
  await expect(firstPage(rig)).rejects.toMatchObject(notReady(/HTTP 500/));
});

test("the test router keeps the rows of each query that has a key, with no step of its clock", async () => {
  const createAgent = vi.spyOn(consumer, "createAgent");
  const router = await startTestRouter({
    queries: { q: { ...keyed, columns: ["id"] }, plain: { title: "T", description: "D" } },
  });
  testScope().defer(() => router.stop());
  await router.startAgent({ onWake() {}, subscriptions: { q: { where: "after.id == 4999" } } });
  const client = rowsClient(createAgent.mock.calls[0][0].backend, { routerId: "test/router" });
  const changes = idRows(5_000).map((row) => ({ after: JSON.parse(row) }));
  expect(await router.emit("q", changes)).toHaveLength(1);
  expect(await readRows(client)).toHaveLength(5_000);
  expect(await client.columns()).toEqual(new Map([["q", ["id"]]]));
  await expect(client.expectRows("plain")).rejects.toMatchObject({
    code: "no_rows",
    message: expect.stringMatching(/give it a key/),
  });
});

test("with no source, rows are refused and nothing more is stored", async () => {
  const rig = await rowsRig();
  const keys = rig.world.state.keys();
  await rig.send(1, inserts(['{"id":1}']));
  await expect(rig.client.expectRows("q")).rejects.toMatchObject({
    code: "no_rows",
    message: expect.stringMatching(/ROWS_FROM/),
  });
  expect(rig.world.state.keys()).toEqual(keys);
});

test.each([
  [{ keepRows: "q" }, /keepRows must be/],
  [{ keepRows: true, viewService: { apiUrl: "http://a", viewUrl: "http://b" } }, /not both/],
  [{ keepRows: true, drasiServer: "http://127.0.0.1:1" }, /Rows come from the Drasi Server/],
  [{ readBytesMax: 0 }, /readBytesMax must be/],
  [{ queries: { q: { ...keyed, columns: [] } } }, /columns.*names no column/],
])("the options %j are refused", (options, message) => {
  expect(() => createRouter({ routerId: "a/b", backend: memoryWorld().backend(), queries: {}, ...options })).toThrow(
    message,
  );
});
