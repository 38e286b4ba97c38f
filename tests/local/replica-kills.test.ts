import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { expect, test } from "vitest";
import { eventually, spawnSource, testScope } from "../support/index.ts";
import { range } from "../support/rig.ts";

const patient = { withinMs: 60_000 };
const keyed = { title: "T", description: "D", key: ["id"] };

/** A router in this process, and two processes of `agents/replica-agent.ts` on its SQLite file. */
async function twoReplicas(options = {}) {
  const scope = testScope();
  const directory = scope.directory();
  const [path, trace, hold, draft] = ["drasi.db", "trace", "hold", "draft"].map((name) => join(directory, name));
  const queries = { tickets: keyed, orders: keyed, shipped: keyed };
  const router = createRouter({ routerId: "local/router", backend: embedded({ path, port: 0 }), queries });
  scope.defer(() => router.stop());
  await router.start();
  writeFileSync(trace, "");

  async function launch() {
    const args = [JSON.stringify({ path, routerUrl: router.url, trace, hold, ...options })];
    const child = spawnSource(scope, "tests/support/agents/replica-agent.ts", { args });
    const url = await child.waitForLine(/^http:/, patient);
    const ask = async (route, body) => {
      const request = { headers: { authorization: "Bearer secret" }, ...(body && { method: "POST" }) };
      return (await fetch(`${url}/admin/${route}`, { ...request, body: JSON.stringify(body) })).json();
    };
    return { child, ask };
  }

  const live = await Promise.all([launch(), launch()]);
  let sequence = 0;
  return {
    live,
    /** Kills the replica with this process ID, and starts another in its place. Gives the one that was left. */
    async replace(pid) {
      const at = live.findIndex(({ child }) => child.pid === pid);
      expect(await live[at].child.kill("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
      live[at] = await launch();
      return live[1 - at];
    },
    releaseBelow(id) {
      writeFileSync(draft, `${id}`);
      renameSync(draft, hold);
    },
    steps(wanted) {
      const lines = readFileSync(trace, "utf8").split("\n").slice(0, -1);
      return lines.map((line) => JSON.parse(line)).filter(({ step }) => step === wanted);
    },
    insert(query_id, rows) {
      const results = rows.map((data) => ({ type: "ADD", data }));
      return router.route({ query_id, sequence: ++sequence, timestamp: new Date().toISOString(), results });
    },
    statusOnce: (holds) =>
      eventually(async () => {
        const status = await live[0].ask("status");
        if (holds(status)) return status;
        throw new Error(JSON.stringify(status));
      }, patient),
  };
}

const reserve = { tokens: 1_000, cost: 0.1 };
/** Every other wake reports the whole reserve, and the rest 70% of it. */
const usageOf = (id) => (id % 2 ? reserve : { tokens: 700, cost: 0.07 });
const total = (values) => values.reduce((sum, value) => sum + value, 0);

test.each([
  ["tokens", { tokensMax: 80_000, costMax: 100 }],
  ["cost", { tokensMax: 1_000_000, costMax: 8 }],
])("two replicas, eight wakes at once and three kills do not pass the cap on %s", async (limit, caps) => {
  const r = await twoReplicas({ spend: { ...caps, reserve } });
  r.releaseBelow(0);
  await r.insert(
    "tickets",
    range(200).map((id) => ({ id, usage: usageOf(id) })),
  );

  const killed = [];
  for (const held of [8, 24, 40]) {
    r.releaseBelow(held);
    const running = await eventually(() => {
      const calls = r.steps("began").filter(({ id }) => id >= held);
      return calls.length === 8 && calls;
    }, patient);
    killed.push(...running);
    await r.replace(running[0].pid);
  }
  r.releaseBelow(200);
  const status = await r.statusOnce(({ running, lanes }) => running === 0 && lanes[0].state === "over_budget");

  const calls = r.steps("began");
  expect(total(calls.map(({ usage }) => usage.tokens))).toBeLessThanOrEqual(80_000);
  expect(total(calls.map(({ usage }) => Math.round(usage.cost * 100)))).toBeLessThanOrEqual(800);
  // Each call that was killed keeps its reserve, and each that ended is charged what it reported.
  const ended = r.steps("ended");
  expect(calls.length - ended.length).toBe(24);
  const tokens = total(ended.map(({ usage }) => usage.tokens)) + 24 * reserve.tokens;
  expect(status.spend.used).toEqual({ tokens, cost: tokens / 10_000 });
  expect(tokens).toBeGreaterThan(80_000 - reserve.tokens);
  expect(tokens).toBeLessThanOrEqual(80_000);
  expect(status).toMatchObject({ lanes: [{ limit }], dead_letters: 0, counts: { handled: ended.length } });
  expect(status.waiting).toBeGreaterThanOrEqual(200 - ended.length);
  expect(ended.map(({ id }) => id)).toEqual(expect.arrayContaining(killed.map(({ id }) => id)));
});

test("an open wait and an approval survive kill -9 of both replicas, and each ends once", async () => {
  const r = await twoReplicas();
  await r.insert("orders", [{ id: 1 }, { id: 2, refund: 30 }, { id: 3 }, { id: 4, refund: 50 }]);
  await r.statusOnce(({ waits, approvals }) => waits === 2 && approvals === 2);
  const asked = Object.fromEntries(r.steps("asked").map(({ orderId, id }) => [orderId, id]));
  const resumes = (count) => eventually(() => r.steps("resumed").length >= count && r.steps("resumed"), patient);
  const ofOrder = (steps, orderId) => steps.filter(({ id }) => id === asked[orderId]);

  const { pid: asker } = r.steps("asked")[0];
  const other = await r.replace(asker);
  await r.insert("shipped", [{ id: 1 }]);
  const decision = { id: asked[2], approved: true, by: "Ada" };
  expect(await other.ask("approvals/decide", decision)).toMatchObject({ outcome: "approved" });
  const early = await resumes(2);
  expect(ofOrder(early, 1)).toMatchObject([{ outcome: "matched", note: { orderId: 1 } }]);
  expect(ofOrder(early, 2)).toMatchObject([{ outcome: "approved", by: "Ada", action: { refund: 30, orderId: 2 } }]);
  await r.statusOnce(({ waiting }) => waiting === 0);

  // No process that was alive when the rest were asked for is left.
  await r.replace(other.child.pid);
  const [one, two] = r.live;
  const { approvals } = await one.ask("approvals");
  expect(approvals).toMatchObject([{ id: asked[4], action: '{"refund":50,"orderId":4}' }]);
  expect(await two.ask("approvals/decide", decision)).toMatchObject({ code: "not_found" });
  const answers = await Promise.all(
    [one, two].map(({ ask }, at) => ask("approvals/decide", { id: asked[4], approved: at === 0 })),
  );
  const outcomes = answers.flatMap(({ outcome }) => outcome ?? []);
  expect(outcomes).toHaveLength(1);
  await r.insert("shipped", [{ id: 3 }]);
  await resumes(4);
  await r.statusOnce(({ waiting, waits, approvals }) => waiting + waits + approvals === 0);
  const all = r.steps("resumed");
  expect(all).toHaveLength(4);
  expect(ofOrder(all, 3)).toMatchObject([{ outcome: "matched", note: { orderId: 3 } }]);
  expect(ofOrder(all, 4)).toMatchObject([{ outcome: outcomes[0], action: { refund: 50, orderId: 4 } }]);
  expect(r.steps("asked")).toHaveLength(4);
});
