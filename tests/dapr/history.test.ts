import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { expect, test } from "vitest";
import { packedEvent, startRouter } from "../support/cluster.ts";
import { startRedis, testScope } from "../support/index.ts";
import { range } from "../support/rig.ts";

const query_id = "late-parcels";

async function post(router, path, body) {
  const headers = { "content-type": "application/json", authorization: "Bearer t" };
  const text = typeof body === "string" ? body : JSON.stringify({ query_id, ...body });
  return (await fetch(router.url + path, { method: "POST", headers, body: text })).json();
}

test("two replicas on Redis keep each event once through a kill, tell one story, and forget a row", async () => {
  const scope = testScope();
  const broker = await startRedis(scope);
  const env = { REPLICAS: "true", HISTORY: "1d", ADMIN_TOKEN: "t" };
  const routers = await Promise.all([0, 1].map(() => startRouter(scope, { broker, env })));
  await routers[0].subscribe({ namespace: "apps", app_id: "depot", agent_name: "A" });
  const rowsOf = (sequence) =>
    range(sequence % 25 ? 1 : 200).map((n) => ({ parcelId: sequence * 1_000 + n, note: "é".repeat(100) }));
  async function send(router, sequence) {
    const body = wrapPackedEvent({
      id: `e${sequence}`,
      queryId: query_id,
      json: packedEvent(sequence, rowsOf(sequence)),
    });
    return (await post(router, eventRoute(query_id), body).catch(() => ({}))).status;
  }

  const sequences = range(200);
  const sending = Promise.all(sequences.map((sequence) => send(routers[sequence % 2], sequence)));
  await send(routers[0], 0);
  await routers[0].process.kill("SIGKILL");
  await sending;
  await routers[0].launch();
  const again = await Promise.all(sequences.map((sequence) => send(routers[(sequence + 1) % 2], sequence)));
  expect(new Set(again)).toEqual(new Set(["SUCCESS"]));

  async function idsAt(router) {
    const ids = [];
    for (let page = {}; !page.is_last; ) {
      page = await post(router, "/admin/history", { after: page.cursor });
      ids.push(...page.changes.map(({ after }) => JSON.parse(after).parcelId));
    }
    return ids.sort((a, b) => a - b);
  }
  const all = sequences.flatMap(rowsOf).map(({ parcelId }) => parcelId);
  expect(await idsAt(routers[0])).toEqual(all);
  const key = { parcelId: 25_007 };
  const stories = await Promise.all(routers.map((router) => post(router, "/admin/explain", { key })));
  expect(stories[0]).toMatchObject({ agents: [{ agent: "apps/depot/A", reason: "published" }] });
  expect(stories[1]).toEqual(stories[0]);
  expect(await post(routers[0], "/admin/history/forget", { key })).toEqual({ forgotten_count: 1 });
  expect(await idsAt(routers[1])).toEqual(all.filter((id) => id !== 25_007));
});
