import { join } from "node:path";
import { GiveUp } from "@drasi-agent-router/consumer";
import { expect, test } from "vitest";
import { command, listen, served } from "../support/commands.ts";
import { eventually, freePort } from "../support/index.ts";
import { follow, keyed, running, tokens } from "../support/operated-agent.ts";

test("explain follows a row into an agent that names no key, and its advice leads to a wake", async () => {
  let isBroken = true;
  const r = await running({
    onWake() {
      if (isBroken) throw new GiveUp("PRIVATE reason");
    },
  });
  await r.agent.subscribe("q", { where: "after.id != 2" });
  await r.emit({ id: 2 });
  expect(await r.explained(2, "filtered")).toMatchObject({ stage: "agent", next: expect.stringContaining("where") });
  expect(await r.explained(3, "never_received")).toMatchObject({ stage: "router", changes: [] });

  expect((await r.ofAgent("pause --json")).json()).toEqual({ paused: true });
  await r.emit({ id: 1 });
  const paused = await r.explained(1, "paused");
  expect(await r.ofAgent("status")).toMatchObject({
    code: 5,
    stdout: expect.stringMatching(/PAUSED[^]*Waiting: 1, the oldest/),
  });
  await follow(paused);

  const [letter] = await eventually(async () => {
    const { dead_letters: letters } = (await r.ofAgent("dead-letters list --json")).json();
    return letters.length > 0 && letters;
  });
  const failed = await r.explained(1, "handler_failed");
  expect(JSON.stringify([failed, letter])).not.toContain("PRIVATE");
  expect((await r.ofAgent(`dead-letters show ${letter.id}`)).stdout).toContain("PRIVATE reason");
  expect((await r.ofAgent("dead-letters discard --agent Dispatcher")).stderr).toContain("--all");
  expect((await r.ofAgent("dead-letters discard --all --agent Other")).stderr).toContain(
    "belongs to local/depot/Dispatcher",
  );
  isBroken = false;
  expect((await follow(failed)).stdout).toBe("1 redriven.\n");
  await r.explained(1, "done");
  expect(await r.ofAgent("explain --query q --key id=1 --agent Dispatcher")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/At the router: unknown before .*\nAt the agent: unknown before/),
  });
  expect((await r.ofAgent("status")).code).toBe(0);
});

test("the agent's answer stands when the router has restarted, or its query names no key", async () => {
  const queries = { q: keyed };
  const r = await running({ queries });
  await r.agent.subscribe("q", { key: ["id"] });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  await r.restartRouter();
  expect((await r.explained(1, "done")).unknown_before.router).toBeTypeOf("number");
  queries.q = { title: "T", description: "D" };
  await r.restartRouter();
  expect(await r.ofAgent("explain --query q --key id=1")).toMatchObject({
    stdout: expect.stringContaining("Reason: done"),
    stderr: expect.stringContaining("Add key"),
  });
});

test("a retired agent is put back by allow and resubscribe, and its old wake does not hide a later miss", async () => {
  const r = await running();
  await r.agent.subscribe("q", { key: ["id"] });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  await r.ofRouter("retire Dispatcher");
  await r.emit({ id: 1, n: 2 });
  const missed = await r.explained(1, "no_rule");
  expect(missed.changes.map(({ reason }) => reason)).toEqual(["done", "no_rule"]);
  expect((await r.ofAgent("resubscribe")).code).toBe(1);
  await follow(missed);
  expect(await r.ofAgent("resubscribe")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^q +active/m) });
  await r.emit({ id: 1, n: 3 });
  await r.explained(1, "done");
});

test("intents move to an agent on another store, and each side refuses the other's token and document", async () => {
  const [from, to] = [await running(), await running()];
  await from.agent.subscribe("q", { operations: ["d"], instructions: "Tell \u009b the depot." });
  const [intents, rules] = ["intents.json", "rules.json"].map((name) => join(from.directory, name));
  await from.ofAgent(`export --output ${intents}`);
  await from.ofRouter(`export --output ${rules}`);
  expect((await to.ofAgent(`import ${rules}`)).stderr).toContain("is a router's document");
  expect((await to.ofAgent(`import ${intents} --dry-run`)).stdout).toContain("It would be: 1 created");
  expect(await to.agent.listSubscriptions()).toEqual([]);
  expect((await to.ofRouter(`import ${rules}`)).stdout).toBe("1 created.\n");
  expect((await to.ofAgent(`import ${intents}`)).stdout).toBe("1 created.\n");
  expect(await to.agent.listSubscriptions()).toMatchObject([
    { instructions: "Tell \u009b the depot.", status: "active" },
  ]);
  expect((await to.ofRouter("export")).stdout).toBe((await from.ofRouter("export")).stdout);

  expect((await to.ofAgent("status", { ADMIN_TOKEN: "of-router" })).stderr).toContain("Set AGENT_ADMIN_TOKEN");
  expect((await to.ofAgent("status", { ADMIN_TOKEN: "of-agent" })).code).toBe(0);
  for (const words of ["status", "queries"]) {
    const { code, stderr } = await command(`${words} --url ${to.agentUrl}`, { ADMIN_TOKEN: "of-agent" });
    expect([code, stderr]).toEqual([3, expect.stringContaining("An agent takes --agent-url")]);
  }
});

test("an agent's status flags a rule that the router has lost, and its advice brings the rule back", async () => {
  const r = await running({ queries: { q: keyed, other: keyed } });
  for (const queryId of ["q", "other"]) await r.agent.subscribe(queryId, {});
  const followAll = async ({ stderr }) => {
    for (const next of stderr.trim().split("\n")) expect((await follow({ next })).code).toBe(0);
    expect(await r.ofAgent("status")).toMatchObject({ code: 0, stderr: "" });
  };
  await r.ofRouter("rules remove --agent Dispatcher --query q");
  const removed = await r.ofAgent("status");
  expect([removed.code, removed.stdout.match(/^\w+(?= .*NO RULE)/gm)]).toEqual([5, ["q"]]);
  expect((await r.ofAgent("status --json")).json().router).toEqual({
    is_compared: true,
    is_retired: false,
    missing_rules: ["q"],
  });
  await followAll(removed);

  await r.ofRouter("retire Dispatcher");
  const retired = await r.ofAgent("status");
  expect(retired).toMatchObject({
    code: 5,
    stderr: expect.stringMatching(/allow local.depot.Dispatcher[^]*resubscribe/),
  });
  await followAll(retired);
});

test("active is called the agent's view when its router is down, refuses the token, or is another", async () => {
  const r = await running();
  await r.agent.subscribe("q", {});
  for (const [url, ADMIN_TOKEN, cause] of [
    [`127.0.0.1:${await freePort()}`, tokens.ADMIN_TOKEN, "No router answers"],
    [r.url, "wrong", "refused the token"],
    [(await served()).url, tokens.ADMIN_TOKEN, "is drasi/router, not local/router"],
  ]) {
    expect(await command(`status --agent-url ${r.agentUrl} --url ${url}`, { ...tokens, ADMIN_TOKEN })).toMatchObject({
      code: 0,
      stdout: expect.not.stringContaining("NO RULE"),
      stderr: expect.stringMatching(`only the agent's view.*${cause}`),
    });
  }
});

test("filtered leads to the filter, whose where needs the token, and FIXED is explained", async () => {
  const subscriptions = { q: { where: "after.id != 7654", changed: ["state"] } };
  const r = await running({ options: { subscriptions, queries: { q: { key: ["id"] } } } });
  await expect.poll(() => r.agent.listSubscriptions(), { timeout: 15_000 }).toMatchObject([{ status: "active" }]);
  await r.emit({ id: 7654 });
  const { stdout } = await follow(await r.explained(7654, "filtered"));
  expect(stdout).toMatch(/^q +i,u,d +active +in code +id +state +after.id != 7654\nFIXED is .*createAgent/m);
  const open = `status --url ${r.url} --agent-url ${await listen(r.agent.adminHandler())}`;
  expect((await command(open, tokens)).stdout).toMatch(/ id +state +\(hidden/);
  expect((await command(`${open} --json`, tokens)).json().subscriptions).toEqual([
    {
      query_id: "q",
      operations: ["i", "u", "d"],
      status: "active",
      fixed: true,
      key: ["id"],
      changed: ["state"],
      has_where: true,
      where: null,
    },
  ]);
});

test("the router points to an agent's own dead letters, and explain to the one of its row", async () => {
  const r = await running({
    onWake() {
      throw new GiveUp("PRIVATE reason");
    },
  });
  await r.agent.subscribe("q", {});
  for (const id of [1, 2]) {
    await r.emit({ id });
    await expect.poll(async () => (await r.agent.status()).deadLetters.count, { timeout: 15_000 }).toBe(id);
  }
  const verbs = ["list --agent Dispatcher", "redrive --agent Dispatcher", "discard --all", "show agent-0"];
  for (const words of ["status", ...verbs.map((verb) => `dead-letters ${verb}`)]) {
    expect((await r.ofRouter(words)).stderr).toMatch(/Each agent keeps its own.*--agent-url/);
  }
  expect((await r.ofAgent("dead-letters list")).stdout).toMatch(/^agent-0 .* gave_up +see show$/m);
  for (const id of [1, 2]) {
    const { next } = await r.explained(id, "handler_failed");
    expect((await follow({ next: next.split(/[()]/)[1] })).stdout).toMatch(
      new RegExp(`PRIVATE reason[^]*"after":{"id":${id}}`),
    );
    expect(next).toContain(`dead-letters redrive agent-${id - 1} --agent-url`);
  }
  await r.ofAgent("dead-letters discard agent-0");
  expect((await r.explained(1, "handler_failed")).next).toContain("dead-letters list --query q");
});

test("status and explain show a gap", async () => {
  const r = await running({ options: { gaps: { delayMs: 1_000 }, subscriptions: { q: { key: ["id"] } } } });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  r.loseNextPublish();
  for (const id of [2, 3]) await r.emit({ id });
  await eventually(async () => (await r.agent.status()).gaps.count === 1);

  const status = await r.ofAgent("status");
  expect(status.stdout).toMatch(/^q: GAP\. Deliveries that never came: 1, from sequence \d+ to \d+, routed between/m);
  expect(status.code).toBe(5);
  expect(await r.explained(2, "published")).toMatchObject({
    stage: "broker",
    next: expect.stringContaining("has reported a gap"),
    gaps: [{ query_id: "q", missed: 1 }],
  });
});
