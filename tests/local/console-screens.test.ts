import { GiveUp } from "@drasi-agent-router/consumer";
import { expect, test, vi } from "vitest";
import { createRemoteConsole } from "../../apps/cli/src/console.ts";
import { listen } from "../support/commands.ts";
import { consoleRig, send, signIn, tokens } from "../support/console-server.ts";
import { eventually, freePort, testScope } from "../support/index.ts";

const key = ["id"];
const poll = (read) => expect.poll(read, { timeout: 20_000, interval: 100 });
const bearer = { authorization: `Bearer ${tokens.admin}` };
const post = (url, body) => send(url, { method: "POST", headers: bearer, body: JSON.stringify(body) });

const scenario = (name, body) => test(name, async () => body(await consoleRig(testScope())));

scenario("a row's story has its source, each agent's reason and every digit", async (r) => {
  const nobody = await r.api.story({ query_id: "q", key: { id: 1 } });
  expect(nobody).toMatchObject({ agents: [], is_in_result: false, verdict: { reason: "never_received" } });
  await r.startAgent("All", { pacing: { batchSize: 1 }, onWake: ({ report }) => report({ tokens: 120, cost: 0.25 }) });
  await r.startAgent("Heavy", { subscriptions: { q: { key, where: "after.kg > 100" } } });
  const [first, second] = ['{"id":9007199254740993,"kg":1.50}', '{"id":9007199254740993,"kg":2.50}'];
  const { event_id } = await r.insert(first);
  await r.api.sendTestChange({ query_id: "q", before: first, after: second });

  await poll(() => r.api.story({ query_id: "q", key: { id: "9007199254740993" } })).toMatchObject({
    current: second,
    changes: [
      { event_id, op: "i", after: first },
      { op: "u", before: first, after: second },
    ],
    agent_count: 2,
    agents: [
      {
        agent: "local/depot/All",
        verdict: { stage: "agent", reason: "done", health: "ok" },
        steps: [{ event_id }, {}],
      },
      { verdict: { reason: "filtered", title: "Filtered out by the subscription", remedy: { screen: "what_if" } } },
    ],
  });
  expect(await r.api.story({ query_id: "q", key: { id: 2 }, offset: 1 })).toMatchObject({
    agents: [{ agent: "local/depot/Heavy" }],
  });
  await expect(r.api.story({ query_id: "q", key: { other: 1 } })).rejects.toMatchObject({ status: 422 });

  expect(await r.api.queryRows({ query_id: "q" })).toMatchObject({ rows: [second], row_count: 1, next: null });
  expect((await r.api.queryChanges({ query_id: "q" })).changes).toMatchObject([{ after: second }, { after: first }]);
  expect(await r.api.query({ query_id: "q" })).toMatchObject({
    query: { has_rows: true, key },
    listeners: [{ agent: "local/depot/All", presence: "running" }, { agent: "local/depot/Heavy" }],
    decisions: [{ kind: "routed" }, { kind: "routed" }, { kind: "rule_added" }, { kind: "rule_added" }],
  });
  await expect(r.api.queryRows({ query_id: "plain" })).rejects.toMatchObject({ status: 409, code: "no_rows" });
  await expect(r.api.queryChanges({ query_id: "plain" })).rejects.toMatchObject({ status: 409, code: "no_history" });

  const sums = async () => {
    const { series } = await r.api.overview({ span: "1h" });
    return ["changes", "wakes", "tokens", "cost"].map((figure) =>
      series.reduce((sum, point) => sum + point[figure], 0),
    );
  };
  await poll(sums).toEqual([2, 2, 240, 0.5]);
  const { wakes } = await r.api.agent({ agent: "local/depot/All" });
  expect(wakes.attempts).toMatchObject([
    { result: "finished", spend: { cost: 0.25 }, duration_ms: expect.any(Number) },
    {},
  ]);

  await post(`${r.routerUrl}/admin/history/forget`, { query_id: "q", key: { id: "9007199254740993" } });
  await poll(async () => (await r.api.queryChanges({ query_id: "q" })).changes).toEqual([]);
});

scenario("a test change that is no row is refused, and leaves no dead letter; rows come in pages", async (r) => {
  for (const after of [undefined, "[1]", "{", '{"id":1},{"id":2}']) {
    await expect(r.insert(after)).rejects.toMatchObject({ status: 422, code: "invalid_arguments" });
  }
  await expect(r.insert("{}", "absent")).rejects.toMatchObject({ status: 404 });
  for (let id = 0; id < 5; id++) await r.insert(`{"id":${id}}`);
  const page = await r.api.queryRows({ query_id: "q", limit: 3 });
  const rest = await r.api.queryRows({ query_id: "q", limit: 3, after: page.next });
  expect([new Set([...page.rows, ...rest.rows]).size, rest.next]).toEqual([5, null]);
  await expect(r.api.queryRows({ query_id: "q", limit: 101 })).rejects.toMatchObject({ status: 422 });
  expect((await r.api.needsYou()).letter_count).toBe(0);
});

scenario("a stopped agent is found in the file, with its own settings, and can be acted on", async (r) => {
  const options = {
    pacing: { wakesMax: 7, batchWaitMs: 0 },
    queries: { plain: { key } },
    subscriptions: { q: { key, coalesce: { quietMs: 0 }, instructions: "Call the depot.", onWake: vi.fn() } },
  };
  const agent = await r.startAgent("Night", options);
  const [subscribe] = (await agent.tools()).filter(
    ({ name }) => name.startsWith("subscribe") && name.includes("plain"),
  );
  await subscribe.execute({ operations: ["i"], instructions: "Watch." });
  await agent.stop();
  await r.insert('{"id":1}');
  await r.served.stop();

  const later = await consoleRig(testScope(), { path: r.path });
  const { name } = agent;
  expect((await later.api.overview()).troubles).toEqual([
    { kind: "agent_stopped", health: "trouble", agent: name, text: "It is not running, with 1 change waiting." },
  ]);
  expect(await later.api.agent({ agent: name })).toMatchObject({
    summary: { presence: "stopped", query_ids: expect.arrayContaining(["q", "plain"]) },
    status: { wakes_left: 7 },
    pacing: { wakesMax: 7 },
    subscriptions: [
      { query_id: "q", made_by: "code", instructions: "Call the depot.", lane: { state: "ready" }, waits_for: null },
      { query_id: "plain", made_by: "model", options: { key, operations: ["i"] } },
    ],
  });
  await later.api.pause({ agent: name });
  expect((await later.api.agents({ search: "NIGH" })).agents).toMatchObject([{ paused: true }]);

  await later.startAgent("Night", options);
  const { agents } = await later.storyWith(1, "paused");
  expect(options.subscriptions.q.onWake).not.toHaveBeenCalled();
  await later.api.applyRemedy(agents[0].verdict.remedy.button.action);
  await later.storyWith(1, "done");
  await poll(() => later.api.overview()).toMatchObject({
    troubles: [],
    agents: [{ presence: "running", health: "ok" }],
  });
});

scenario("remedies bring a missed row to a retired agent: allow, resubscribe, then replay", async (r) => {
  const onWake = vi.fn();
  const { name } = await r.startAgent("Late", { onWake });
  await post(`${r.routerUrl}/admin/subscribers/retire`, { agent: name });
  await r.insert('{"id":1}');
  for (const kind of ["allow", "resubscribe", "replay"]) {
    const { action } = await eventually(async () => {
      const { button } = (await r.storyWith(1, "no_rule")).agents[0].verdict.remedy;
      return button?.action.kind === kind && button;
    });
    expect((await r.storyWith(1, "no_rule", { api: r.viewer.api })).agents[0].verdict.remedy.button).toBeUndefined();
    await r.api.applyRemedy(action);
  }
  expect((await r.storyWith(1, "done")).agents[0].steps).toMatchObject([{ is_replay: true }]);
  expect(onWake.mock.calls).toMatchObject([[{ changes: [{ after: { id: 1 }, isReplay: true }] }]]);
  await poll(async () => (await r.api.agent({ agent: name })).replays).toMatchObject([{ state: "done", handled: 1 }]);
});

scenario("dead letters are grouped by reason, counted in a dry run, and settled one group at a time", async (r) => {
  let isBroken = true;
  const { name } = await r.startAgent("Fussy", {
    pacing: { batchSize: 1, batchWaitMs: 0 },
    retry: { attemptsMax: 1 },
    onWake({ changes: [{ after }] }) {
      if (isBroken) throw after.id < 3 ? new GiveUp("no") : new Error("no");
    },
  });
  for (let id = 0; id < 4; id++) await r.insert(`{"id":${id}}`);
  await post(`${r.routerUrl}/_drasi/events/q`, { not: "an event" });
  await poll(() => r.api.needsYou()).toMatchObject({
    letter_count: 5,
    letter_groups: [
      { keeper: "agent", agent: name, query_id: "q", reason: "gave_up", title: "The handler gave up", count: 3 },
      { keeper: "router", agent: null, count: 1 },
      { keeper: "agent", reason: "handler_failed", count: 1 },
    ],
  });
  const [gaveUp, refused] = (await r.api.needsYou()).letter_groups.map(
    ({ keeper, agent, query_id, reason, last_at }) => {
      return { keeper, agent, query_id, reason, until: last_at };
    },
  );
  const {
    dead_letters: [{ id }],
  } = await r.api.listLetters(gaveUp);
  expect((await r.api.showLetter({ keeper: "agent", agent: name, id })).original).toContain('"after":{"id":');
  expect(await r.api.discardLetters({ ...gaveUp, dry_run: true })).toEqual({ count: 3, kept: [], next: null });
  expect(await r.api.discardLetters({ ...gaveUp, query_id: null })).toMatchObject({ count: 0 });
  expect(await r.api.redriveLetters(refused)).toMatchObject({
    count: 0,
    kept: [{ result: "not_redrivable", count: 1 }],
  });
  expect(await r.api.discardLetters(refused)).toMatchObject({ count: 1 });

  isBroken = false;
  expect(await r.api.redriveLetters(gaveUp)).toMatchObject({ count: 3 });
  expect(await r.api.needsYou()).toMatchObject({ letter_count: 1, letter_groups: [{ reason: "handler_failed" }] });
  const { action } = (await r.storyWith(3, "handler_failed")).agents[0].verdict.remedy.button;
  await r.api.applyRemedy(action);
  await expect(r.api.applyRemedy(action)).rejects.toMatchObject({ status: 404 });
  await r.storyWith(3, "done");
});

scenario("an approval is decided once, and a gap is filled by its remedy", async (r) => {
  const [onResume, woken] = [vi.fn(), []];
  const { name } = await r.startAgent("Careful", {
    gaps: { delayMs: 1_000 },
    onResume,
    async onWake({ changes, askApproval }) {
      woken.push(...changes.map(({ after }) => after.id));
      if (changes[0].after.id === 1)
        await askApproval({ change: changes[0], action: { refund: 2n ** 63n }, timeoutMs: 600_000 });
    },
  });
  await r.insert('{"id":1}');
  const [{ id, action }] = await eventually(() =>
    r.api.needsYou().then(({ approvals }) => approvals.length > 0 && approvals),
  );
  expect(action).toBe('{"refund":9223372036854775808}');
  await r.api.decide({ agent: name, id, approved: true, by: "Ada" });
  expect((await r.api.needsYou()).approvals).toEqual([]);
  await expect(r.api.decide({ agent: name, id, approved: false })).rejects.toMatchObject({ status: 404 });

  vi.spyOn(r.backend.publisher, "publish").mockResolvedValueOnce(undefined);
  for (const row of ['{"id":2}', '{"id":3}']) await r.insert(row);
  const [gap] = await eventually(() => r.api.needsYou().then(({ gaps }) => gaps.length > 0 && gaps));
  await r.api.applyRemedy(gap.remedy.button.action);
  await poll(() => woken).toEqual([1, 3, 2]);
  expect(onResume.mock.calls).toMatchObject([[{ outcome: "approved", by: "Ada" }]]);
});

scenario("a forecast sets proposed options beside a stopped agent's own", async (r) => {
  // The agent comes after the console has listed those that there are.
  await r.api.overview();
  const agent = await r.startAgent("Costly", { pacing: { batchSize: 1 } });
  await agent.stop();
  for (let id = 0; id < 6; id++) await r.insert(`{"id":${id}}`);
  const asked = { agent: agent.name, query_id: "q" };
  expect(await r.api.settings(asked)).toMatchObject({ subscription: { key }, pacing: { batchSize: 1 } });
  expect(await r.api.forecast({ ...asked, proposed: { subscription: { where: "after.id >= 4" } } })).toMatchObject({
    present: { wakes: 6 },
    proposed: { wakes: 2, filtered: 4 },
  });
});

scenario("over HTTP, a router or an agent that is down does not blank the rest", async (r) => {
  const [up] = [await r.startAgent("Up"), await r.startAgent("Unlisted")];
  const downUrl = `http://127.0.0.1:${await freePort()}`;
  const agentUrls = [await listen(up.adminHandler({ token: tokens.admin })), downUrl, await listen(() => {})];
  const served = createRemoteConsole({
    url: r.routerUrl,
    agentUrls,
    port: 0,
    adminToken: tokens.admin,
    path: "/ops/drasi",
  });
  testScope().defer(() => served.stop());
  await served.start();
  const { api } = await signIn(served.url, tokens.admin);
  await r.insert('{"id":1}');
  await poll(() => api.story({ query_id: "q", key: { id: 1 } })).toMatchObject({
    agents: [{ verdict: { stage: "broker", reason: "published" } }, { agent: up.name, verdict: { reason: "done" } }],
  });
  expect((await api.overview()).troubles[0]).toMatchObject({ kind: "agent_down", agent: downUrl });
  expect(await api.agent({ agent: downUrl })).toMatchObject({ status: null, summary: { presence: "unreachable" } });
  await expect(api.pause({ agent: downUrl })).rejects.toMatchObject({ status: 502, code: "unreachable" });
  await expect(api.pause({ agent: "local/depot/Unlisted" })).rejects.toMatchObject({ code: "no_agent_url" });
  await expect(api.sendTestChange({ query_id: "q", after: "{}" })).rejects.toMatchObject({ code: "not_embedded" });

  await r.served.stop();
  await poll(() => api.overview()).toMatchObject({ router_fault: { code: "unreachable" }, query_count: 2 });
  await poll(() => api.story({ query_id: "q", key: { id: 1 } })).toMatchObject({
    router_fault: { code: "unreachable" },
    agents: [{ agent: up.name, verdict: { reason: "done" } }],
  });
  expect(await api.query({ query_id: "q" })).toMatchObject({
    router_fault: { code: "unreachable" },
    listener_count: 2,
  });
  expect(await api.pause({ agent: up.name })).toEqual({ paused: true });
  expect((await api.needsYou()).faults.slice(0, 1)).toMatchObject([{ agent: null }]);
});

scenario("past one page of inboxes every agent is listed, trouble first", async (r) => {
  const subscribe = (index) =>
    r.served.router.callTool("subscribe", {
      query_id: "plain",
      operations: ["i"],
      subscriber: { namespace: "local", app_id: "crowd", agent_name: `A${index}` },
      subscription_incarnation: "one",
    });
  await Promise.all(Array.from({ length: 205 }, (_, index) => subscribe(index)));
  await (await r.startAgent("Zed")).pause();
  await r.served.stop();
  const { api } = await consoleRig(testScope(), { path: r.path });
  await poll(() => api.overview()).toMatchObject({ is_complete: true, agent_count: 206, agents: { length: 20 } });
  const pages = await Promise.all([0, 100, 200].map((offset) => api.agents({ offset, limit: 100 })));
  const names = pages.flatMap(({ agents }) => agents.map(({ agent }) => agent));
  expect([names[0], new Set(names).size]).toEqual(["local/depot/Zed", 206]);
  expect(await api.story({ query_id: "plain", key: { id: 1 } })).toMatchObject({
    agent_count: 205,
    agents: { length: 5 },
  });
});
