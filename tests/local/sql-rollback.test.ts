import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { emptyStore, isRouterKey, rollbacksIn, snapshot } from "../support/rollback.ts";
import { sqliteFile, sqlQuery, sqlRig } from "../support/sqlite-source.ts";

const inbox = agentInboxTopic("local/router", { namespace: "local", app_id: "app", agent_name: "A" });

test.each(["goes back", "is emptied"])("when the store %s, SQL reports a gap and repeats no sequence", async (how) => {
  const scope = testScope();
  const { path, exec } = sqliteFile(scope, "CREATE TABLE t (id); INSERT INTO t VALUES (0);");
  const { world, log, logged, next } = await sqlRig(scope, {
    database: path,
    queries: { q: sqlQuery("SELECT * FROM t") },
  });
  const restore = await snapshot(world, isRouterKey);
  exec("INSERT INTO t VALUES (1)");
  await next(1);
  const head = world.state.keys().find((key) => /:sql:\w+:\w+$/.test(key));
  await eventually(async () => JSON.parse((await world.state.get(head)).value).content.routed === 1);
  await (how === "is emptied" ? emptyStore(world, isRouterKey) : restore());

  exec("INSERT INTO t VALUES (2)");
  expect(await next(1)).toEqual([{ op: "i", after: { id: 2 } }]);
  expect(world.messages(inbox).map((text) => JSON.parse(text).data.event.seq)).toEqual([1, 2]);
  expect(logged("A gap")).toMatchObject([{ fields: { queryId: "q" } }]);
  expect(rollbacksIn(log)).toContain("SQL result");
});
