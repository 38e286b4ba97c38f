import { embedded } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { readPages, rowsClient, textsOf } from "../support/current-rows.ts";
import { eventually } from "../support/index.ts";
import { sharedServer } from "./databases.ts";
import { Served } from "./served.ts";

const { serve } = sharedServer();

function clientOf(scope, { store, url }) {
  const backend = embedded({ path: store, routerUrl: url });
  scope.defer(() => backend.close());
  return rowsClient(backend);
}

test("a row is found by a key of any type, with every digit", async () => {
  const schema = `CREATE TABLE t (id bigint, price numeric, is_open boolean, name text);
    INSERT INTO t VALUES (9007199254740993, 1.50, true, 'é"')`;
  const key = ["price", "id", "is_open", "name"];
  const { scope, served } = await serve(schema, { q: { sql: "SELECT * FROM t", key } });
  const client = clientOf(scope, served);
  const row = '{"id":9007199254740993,"price":1.50,"is_open":true,"name":"é\\""}';
  const cells = { id: 9007199254740993n, price: 1.5, is_open: true, name: 'é"' };
  const keys = [cells, { price: 1.5 }, { ...cells, is_open: false }];
  expect(await Promise.all(keys.map((each) => client.rowOf("q", each)))).toEqual([row, row, undefined]);
  expect(await client.columns()).toEqual(new Map([["q", ["id", "price", "is_open", "name"]]]));
});

test("under a busy writer and a kill, each page of 20,000 rows is exactly as of its sequence", async () => {
  const schema = "CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 20000) id";
  const env = { REPLICAS: "true" };
  const { scope, database, served } = await serve(schema, { q: "SELECT id, n FROM t" }, env);
  const standby = await Served.start(scope, {
    database: database.url,
    env,
    store: served.store,
    folder: served.folder,
  });
  const clients = [clientOf(scope, served), clientOf(scope, standby)];
  const sequenceOf = async () => (await clients[1].page({ queryId: "q" })).sequence;

  // One write of under 1,000 rows is one event, and the next waits for it. So a row's n is the sequence that set it.
  let [written, calls] = [0, 0];
  async function write() {
    await database.query("UPDATE t SET n = $1 WHERE id % 25 = $1 % 25", [++written]);
    await eventually(async () => (await sequenceOf()) === written);
    if (written !== 6) return;
    await served.child.kill();
    await served.start();
  }
  const byTurns = { page: (request) => clients[calls++ % 2].page(request) };
  const pages = await readPages(byTurns, {}, () => (calls % 3 === 0 ? write() : undefined));

  const expectedN = (id, sequence) => Math.max(0, sequence - ((((sequence - id) % 25) + 25) % 25));
  const wrong = pages.flatMap(({ rows, sequence }) =>
    rows.map(({ json }) => JSON.parse(json)).filter(({ id, n }) => n !== expectedN(id, sequence)),
  );
  expect(wrong).toEqual([]);
  expect(new Set(textsOf(pages).map((json) => JSON.parse(json).id)).size).toBe(20_000);
  expect(new Set(pages.map(({ sequence }) => sequence)).size).toBeGreaterThan(6);
});
