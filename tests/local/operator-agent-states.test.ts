import { expect, test } from "vitest";
import { command, listen } from "../support/commands.ts";
import { eventually } from "../support/index.ts";
import { follow, running } from "../support/operated-agent.ts";
import { gate } from "../support/rig.ts";

const key = ["id"];
const matching = (pattern) => expect.stringMatching(pattern);

test("status shows what is spent and the unit that is short, which is trouble once a change waits for it", async () => {
  const r = await running({
    onWake: ({ report }) => report({ tokens: 1_200, cost: 0.0000004 }),
    options: {
      spend: { costMax: 1, reserve: { tokens: 1_500, cost: 0.01 } },
      subscriptions: { q: { key, spend: { tokensMax: 2_000 } } },
    },
  });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  const { code, stdout } = await r.ofAgent("status");
  expect(stdout).toContain(
    "\nSpent or reserved in the period: tokens 1,200 (no cap of its own), cost 0.0000004 (0.9999996 left).",
  );
  expect(stdout).toContain(
    "\nq: Spent or reserved in the period: tokens 1,200 (800 left), cost 0.0000004 (no cap of its own).",
  );
  expect(stdout).toMatch(/^q: Short of tokens \(spend\.tokensMax\) until 2\d{3}-/m);
  expect(code).toBe(0);
  await r.emit({ id: 2 });
  const held = await r.explained(2, "waiting_for_budget");
  expect(held).toMatchObject({ detail: matching(/spend\.tokensMax/), next: matching(/the cap of spend or perGroup/) });
  expect((await follow(held)).code).toBe(5);
});

test("a lane that is short only of what a running call holds is no trouble", async () => {
  const held = gate();
  const r = await running({
    onWake: () => held,
    options: { spend: { costMax: 1, reserve: { cost: 0.6 } }, subscriptions: { q: { key } } },
  });
  await r.emit({ id: 1 });
  await r.explained(1, "running");
  const status = await r.ofAgent("status");
  held.open();
  expect(status).toMatchObject({ code: 0, stdout: matching(/^q: Short of cost .* until a running call ends\.$/m) });
});

test("status counts groups at their cap and open waits, and neither is trouble", async () => {
  const r = await running({
    onWake: ({ wait }) => wait({ timeoutMs: 3_600_000 }),
    options: { onResume() {}, subscriptions: { q: { key, groupBy: ["customer"], perGroup: { wakesMax: 1 } } } },
  });
  await r.emit({ id: 1, customer: "a" });
  expect((await r.explained(1, "open_wait")).next).toContain("onResume");
  await r.emit({ id: 2, customer: "a" });
  expect((await r.explained(2, "waiting_for_budget")).detail).toContain("perGroup");
  const { code, stdout } = await r.ofAgent("status");
  expect(stdout).toContain("\nOpen waits: 1. Open approvals: 0.\n");
  expect(stdout).toContain("\nq: Groups that have reached a cap of perGroup: 1.\n");
  expect(code).toBe(0);
});

test("explain has a next step for a stale change, and for one that is heard only for waits", async () => {
  const r = await running({ options: { onResume() {} } });
  await r.agent.subscribe("q", { key, operations: ["i"], stale: "skip", where: "after.isOpen" });
  await r.agent.pause();
  await r.emit({ id: 1, isOpen: true });
  await r.ofRouter('emit --query q --before {"id":1,"isOpen":true} --after {"id":1,"isOpen":false}');
  await r.agent.resume();
  await eventually(async () => (await r.agent.status()).counts.filtered === 2);
  const { changes, next } = (await r.ofAgent("explain --query q --key id=1 --json")).json();
  expect(changes.map(({ reason }) => reason)).toEqual(["stale", "followed"]);
  expect(next).toContain("settled before its turn");

  await r.agent.subscribe("q", { key, wakes: false });
  await r.emit({ id: 2 });
  expect((await r.explained(2, "waits_only")).next).toContain('"wakes: false"');
});

test("after a gap, status and explain name resync, which gives the agent the row that it missed", async () => {
  const given = [];
  const r = await running({
    keepRows: true,
    onWake: ({ changes }) => void given.push(...changes),
    options: { gaps: { delayMs: 1_000 }, subscriptions: { q: { key } } },
  });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  r.loseNextPublish();
  for (const id of [2, 3]) await r.emit({ id });
  await eventually(async () => (await r.agent.status()).gaps.count === 1);
  expect((await r.ofAgent("status")).stderr).toContain(`resync --query q --agent-url ${r.agentUrl}\n`);
  expect(await follow(await r.explained(2, "published"))).toMatchObject({ code: 0, stdout: matching(/row of q/) });
  const resent = () => given.flatMap(({ isInitial, after }) => (isInitial ? after.id : []));
  await expect.poll(() => resent().sort((a, b) => a - b), { timeout: 20_000 }).toEqual([1, 2, 3]);
});

test("resync says why it cannot be done", async () => {
  const r = await running({ options: { subscriptions: { q: { key } } } });
  expect(await r.ofAgent("resync --query other")).toMatchObject({ code: 2, stderr: matching(/active subscription/) });
  expect(await r.ofAgent("resync --query q")).toMatchObject({ code: 2, stderr: matching(/gave no rows/) });
  expect((await r.ofAgent("resync --query q", {})).code).toBe(4);
  await r.stopRouter();
  expect(await r.ofAgent("resync --query q")).toMatchObject({ code: 3, stderr: matching(/gave no rows/) });
});

test("loading rows is shown, and is no trouble, as any other suspension is", async () => {
  const r = await running({ options: { subscriptions: { q: { key } } } });
  const answer = (await r.ofAgent("status --json")).json();
  async function statusWith(lane) {
    const lanes = [{ ...answer.lanes[0], state: "suspended", ...lane }];
    const url = await listen((_, response) => response.end(JSON.stringify({ ...answer, lanes })));
    return command(`status --agent-url ${url} --url ${r.url}`, { ADMIN_TOKEN: "of-router" });
  }
  expect(await statusWith({ cause: "loading_rows", loaded_rows: 1500 })).toMatchObject({
    code: 0,
    stdout: matching(/^q: Loading current rows: 1500 so far\./m),
  });
  expect(await statusWith({ cause: "query_missing" })).toMatchObject({ code: 5, stdout: matching(/q: SUSPENDED/) });
});
