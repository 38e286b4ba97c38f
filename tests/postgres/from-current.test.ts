import pg from "pg";
import { test } from "vitest";
import { seededRandom } from "../../packages/runtime/src/testing/index.ts";
import { expectCopyThroughKills, pickId, rowCount } from "../support/copying.ts";
import { keepWriting } from "../support/writer.ts";
import { sharedServer } from "./databases.ts";

const { serve } = sharedServer();
const schema = `CREATE TABLE t (id integer PRIMARY KEY, version integer, is_open boolean);
  INSERT INTO t SELECT id, 0, true FROM generate_series(0, ${rowCount - 1}) id`;
const sql = "SELECT id, version FROM t WHERE is_open";
const upsert = `INSERT INTO t VALUES ($1, $2, $3)
  ON CONFLICT (id) DO UPDATE SET version = excluded.version, is_open = excluded.is_open`;

test("under a busy writer and two kills, an agent's copy of 20,000 current rows ends equal to the result", async () => {
  const { scope, database, served } = await serve(schema, { q: sql }, { LOG_LEVEL: "info" });
  const pool = new pg.Pool({ connectionString: database.url, max: 1 });
  scope.defer(() => pool.end());
  const random = seededRandom(Number(process.env.FUZZ_SEED || 1));
  let version = 0;
  const stopWriting = keepWriting(scope, 4, () => pool.query(upsert, [pickId(random), ++version, random() < 0.8]));
  await expectCopyThroughKills(scope, {
    options: {
      routerId: "local/router",
      subscriber: { namespace: "local", app_id: "tests", agent_name: "Copier" },
      onFile: { path: served.store, routerUrl: served.url },
    },
    finishWriting: () => stopWriting().then(() => database.query(sql)),
  });
});
