import { expect, test } from "vitest";
import { command, listen } from "../support/commands.ts";
import { eventually } from "../support/index.ts";
import { follow, keyed, running, tokens } from "../support/operated-agent.ts";

const matching = (pattern) => expect.stringMatching(pattern);

async function withHistory(options = {}) {
  const replayed = [];
  const r = await running({
    queries: { q: { ...keyed, history: "1d" }, bare: keyed },
    onWake: ({ changes }) =>
      void replayed.push(...changes.flatMap(({ isReplay, after }) => (isReplay ? after.id : []))),
    options: { subscriptions: { q: { key: ["id"] }, bare: {} }, ...options },
  });
  const done = () => eventually(async () => (await r.agent.replays()).every(({ state }) => state !== "running"));
  return { ...r, replayed, done };
}

test("replay counts, starts, lists and cancels", async () => {
  const r = await withHistory();
  for (const id of [1, 2, 3]) await r.emit({ id });
  expect(await r.ofAgent("replay --query q --since 1h --where after.id>1 --dry-run")).toMatchObject({
    code: 0,
    stdout: matching(/^Dry run, nothing changed\. .*Dispatcher would be given again: 2\.\n$/),
    stderr: matching(/^History begins at /),
  });
  expect(await r.ofAgent("replay --query q --key id=3")).toMatchObject({ code: 0, stderr: "" });
  await r.done();

  await r.agent.pause();
  const { stdout } = await r.ofAgent("replay start --query q --since 1h");
  expect((await r.ofAgent("replay list")).stdout).toMatch(
    /q +done .* by key\n.* running, held up: paused .*\n.*History begins/,
  );
  expect(await follow({ next: stdout.trim() })).toMatchObject({ code: 0, stdout: matching(/is cancelled/) });
  await r.agent.resume();
  await eventually(async () => (await r.agent.status()).waiting === 0);
  expect(r.replayed).toEqual([3]);
  expect((await r.ofAgent("replay list --json")).json().replays).toMatchObject([
    { state: "done", key: { id: "3" }, handled: 1 },
    { state: "cancelled", is_truncated: true, handled: 0 },
  ]);

  const open = await listen(r.agent.adminHandler());
  const { replays } = await (await fetch(`${open}/admin/replays`)).json();
  expect(replays[0]).toMatchObject({ has_key: true, key: null });
  for (const words of ["--query q --since 1h --dry-run", `cancel ${replays[0].id}`]) {
    expect((await command(`replay ${words} --agent-url ${open}`)).code).toBe(4);
  }
});

test("replay says why it cannot be done", async () => {
  const r = await withHistory();
  for (const [words, message] of [
    ["--query q", /Say what to replay/],
    ["--query q --since yesterday", /--since must be a span/],
    ["--query q --since 1h --until 2h", /since must not be after until/],
    ["--query q --since 1h --where id=1", /where: is not valid CEL/],
    ["--query q --key 7", /column=value/],
    ["--query q --gap 1", /no such gap/],
    ["--query q --gap 1 --since 1h", /cannot be used with/],
    ["--query other --since 1h", /active subscription/],
    ["--query bare --since 1h", /keeps no history/],
    ["cancel nothing", /no such replay/],
  ]) {
    expect(await r.ofAgent(`replay ${words}`), words).toMatchObject({ code: 2, stderr: matching(message) });
  }
  await r.stopRouter();
  expect(await r.ofAgent("replay --query q --since 1h")).toMatchObject({
    code: 3,
    stderr: matching(/gave no history/),
  });
});

test("after a gap, status prints the replay that fills it", async () => {
  const r = await withHistory({ gaps: { delayMs: 1_000 } });
  await r.emit({ id: 1 });
  await r.explained(1, "done");
  r.loseNextPublish();
  for (const id of [2, 3]) await r.emit({ id });
  await eventually(async () => (await r.agent.status()).gaps.count === 1);
  const printed = `replay --query q --gap 1 --agent-url ${r.agentUrl}`;
  expect((await r.ofAgent("status")).stderr).toContain(`drasi-agent-router ${printed}\n`);
  expect((await r.explained(2, "published")).next).toContain(printed);
  expect(await command(printed, tokens)).toMatchObject({ code: 0, stderr: "" });
  await r.done();
  expect(r.replayed).toEqual([2]);
  await r.explained(2, "done");
});
