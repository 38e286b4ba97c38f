import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { eventRoute, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { expect, test } from "vitest";
import { packedEvent, routerId, startDrasi, startRouter } from "../support/cluster.ts";
import { eventually, repositoryRoot, startRedis, testScope } from "../support/index.ts";

const agent = (agent_name) => ({ namespace: "apps", app_id: "depot", agent_name });
const replica = { REPLICAS: "true", LOG_LEVEL: "info" };

async function post(url, body) {
  return (await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body })).json();
}

async function call(router, name, args) {
  const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } };
  const { result } = await post(`${router.url}/mcp`, JSON.stringify(request));
  return result.structuredContent ?? JSON.parse(result.content[0].text);
}

const target = (name, query_id = "late-parcels") => ({
  query_id,
  subscriber: agent(name),
  subscription_incarnation: "1",
});
const subscribe = (router, name, queryId) => call(router, "subscribe", { ...target(name, queryId), operations: ["i"] });

/** Straight to one replica's route, since the broker would choose the replica itself. */
async function send(router, sequence) {
  const body = wrapPackedEvent({ id: `e${sequence}`, queryId: "late-parcels", json: packedEvent(sequence, [{}]) });
  return (await post(router.url + eventRoute("late-parcels"), body)).status;
}

async function startRouters(count, env) {
  const scope = testScope();
  const broker = await startRedis(scope);
  const routers = await Promise.all(Array.from({ length: count }, () => startRouter(scope, { broker, env })));
  const got = async (name) =>
    (await broker.messages(agentInboxTopic(routerId, agent(name)))).map((text) => JSON.parse(text).data.event.seq);
  return { scope, broker, routers, got };
}

test("a subscribe at one replica is honoured at once by the other, 1,000 times out of 1,000", async () => {
  const { routers, got } = await startRouters(2, replica);
  for (let round = 0; round < 1_000; round++) {
    const [here, there] = round % 2 === 0 ? routers : routers.toReversed();
    expect(await subscribe(here, `A${round}`)).toMatchObject({ status: "created" });
    expect(await send(there, round)).toBe("SUCCESS");
    expect(await call(here, "unsubscribe", target(`A${round}`))).toMatchObject({ removed: true });
  }
  // An inbox with a later round's event would show an unsubscribe that was not honoured.
  for (let round = 0; round < 1_000; round++) expect(await got(`A${round}`)).toEqual([round]);
}, 300_000);

test("replicas share the broker's input, so each event is delivered once", async () => {
  const { scope, broker, routers, got } = await startRouters(2, {
    ...replica,
    LOG_LEVEL: "debug",
    BULK_PUBLISH: "false",
  });
  const drasi = await startDrasi(scope, broker);
  await subscribe(routers[0], "A");
  const sequences = Array.from({ length: 100 }, (_, n) => n);
  for (const sequence of sequences) await drasi.publish(packedEvent(sequence, [{}, {}]));
  await eventually(async () => (await got("A")).length >= 200);
  expect((await got("A")).sort((a, b) => a - b)).toEqual(sequences.flatMap((n) => [n, n]));
  for (const router of routers) await router.process.waitForLine("Routing a packed event.");
});

test.each([
  ["one router", 1, {}],
  ["two replicas", 2, replica],
])(
  "600 concurrent subscribes at %s neither fail nor lose each other",
  async (_, count, env) => {
    const { routers } = await startRouters(count, env);
    // One subscriber's three rules share a bucket, and go to different replicas.
    const wanted = Array.from({ length: 200 }, (__, n) =>
      ["late-parcels", "late-by-depot", "idle-vans"].map((queryId) => [`A${n}`, queryId]),
    ).flat();
    const answers = await Promise.all(wanted.map(([name, queryId], n) => subscribe(routers[n % count], name, queryId)));
    expect(answers.filter(({ status }) => status !== "created")).toEqual([]);
    const rules = await routers[0].rules();
    expect(rules.map((rule) => `${rule.subscriber.agent_name},${rule.query_id}`).sort()).toEqual(
      wanted.map(String).sort(),
    );
    expect(await routers.at(-1).rules()).toEqual(rules);
    await routers[0].process.kill();
    await routers[0].launch();
    expect(await routers[0].rules()).toEqual(rules);
  },
  120_000,
);

test("on Dapr an edit is reloaded, and a new query is not offered until a restart", async () => {
  const folder = testScope().directory();
  cpSync(join(repositoryRoot, "samples/queries"), folder, { recursive: true });
  const [router] = (await startRouters(1, { QueryConfigPath: folder })).routers;
  for (const name of ["new", "idle-vans"]) writeFileSync(join(folder, name), "title: Edited\ndescription: D");
  await router.process.waitForLine("both this app and its sidecar are restarted");
  const edited = async () => (await call(router, "list_queries", {})).queries.filter(({ title }) => title === "Edited");
  await eventually(async () => (await edited()).length > 0);
  expect((await edited()).map(({ query_id }) => query_id)).toEqual(["idle-vans"]);
  expect(await subscribe(router, "A", "new")).toMatchObject({ code: "unknown_query" });
});
