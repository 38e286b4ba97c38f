import { readFile } from "node:fs/promises";
import { describe, expect, test } from "vitest";
import { command, listen, served } from "../support/commands.ts";
import { freePort, spawnCommand, testScope } from "../support/index.ts";
import { agent, inbox, operated } from "../support/operated-router.ts";
import { range } from "../support/rig.ts";

const controls = /[^\P{Cc}\n]|[\p{Bidi_Control}\p{Zl}]/u;

test.each([
  ..."status queries tail explain retire allow export import pause resume resubscribe rules dead-letters".split(" "),
  "resync",
  "approvals",
  ...["list", "approve", "reject"].map((verb) => `approvals ${verb}`),
  ...["list", "remove"].map((verb) => `rules ${verb}`),
  ...["list", "show", "redrive", "discard"].map((verb) => `dead-letters ${verb}`),
])("%s --help has an example, and no flag for a token", async (name) => {
  const { code, stdout } = await command(`${name} --help`);
  expect([code, stdout]).toEqual([0, expect.stringContaining(`\n  drasi-agent-router ${name}`)]);
  expect(stdout).not.toMatch(/--\S*token/);
});

describe("looking", () => {
  test("status names a stuck inbox, and exits with 5 until it is mended", async () => {
    const r = await served();
    for (const name of "AB") await r.subscribe(name);
    r.broken.add(inbox("B"));
    await r.send({ added: '{"id":1},{"id":2}' });
    await r.clock.advance(30_000);
    const { code, stdout } = await r.run("status");
    expect([code, stdout]).toEqual([5, expect.stringMatching(`apps/depot/B +1 +2 +30s +0 +${inbox("B")} +\\w`)]);
    expect((await r.run("status --agent A")).code).toBe(0);
    expect((await r.run("status --limit 1")).stderr).toContain("1 of 2 agents");
    r.broken.clear();
    await r.clock.advance(20_000);
    expect((await r.run("status")).code).toBe(0);
    expect((await r.run("queries")).stdout).toMatch(/^q +2 +id +all +\d{4}-.*Z +T$/m);
  });

  test("a bare name works while one agent has it, even after its last rule has gone", async () => {
    const r = await served();
    await r.subscribe("Night");
    await r.unsubscribe("Night");
    await r.send({ added: '{"id":1}' });
    const ask = (name) => r.run(`explain --query q --key id=1 --json --agent ${name}`);
    expect((await ask("night")).json()).toMatchObject({ agent: "apps/depot/Night", reason: "no_rule" });
    await r.subscribe("Night", { subscriber: agent("Night", "yard") });
    expect(await ask("Night")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("apps/depot/Night, apps/yard/Night"),
    });
    expect((await ask("yard/Night")).json().agent).toBe("apps/yard/Night");
    expect(await ask("Day")).toMatchObject({ code: 2, stderr: expect.stringContaining("knows no agent") });
  });

  test("explain gives the stage, the reason and a next step that works", async () => {
    const r = await served();
    const ask = async (name, id = 1) => {
      const { code, json } = await r.run(`explain --query q --key id=${id} --json --agent ${name}`);
      return [code, json().stage, json().reason, json().next];
    };
    await r.subscribe("Fine");
    await r.subscribe("Deletes", { operations: ["d"] });
    await r.run("retire apps/depot/Old");
    await r.deadLetter(["Dead"], [{ id: 1 }]);
    expect(await ask("Fine")).toEqual([0, "broker", "published", expect.stringContaining("--agent-url")]);
    expect(await ask("Fine", 2)).toEqual([5, "router", "never_received", expect.stringContaining("dead-letters list")]);
    expect(await ask("Deletes")).toEqual([
      5,
      "router",
      "operation_not_subscribed",
      expect.stringContaining("subscribe"),
    ]);
    expect(await ask("Old")).toEqual([5, "router", "no_rule", expect.stringContaining("allow apps/depot/Old")]);
    const dead = await ask("Dead");
    expect(dead.slice(0, 3)).toEqual([5, "router", "dead_letter"]);
    await r.send({ added: '{"id":3}' });
    expect(await ask("Dead", 3)).toEqual([5, "router", "in_outbox", expect.stringContaining("status")]);
    r.broken.clear();
    expect((await command(dead[3].split(/[()]/)[1].replace("drasi-agent-router ", ""))).stdout).toContain('"id":1');
    expect((await command(dead[3].split("drasi-agent-router ").at(-1))).code).toBe(0);
    expect((await ask("Dead"))[2]).toBe("published");

    const plain = "explain --query q --agent Fine --key";
    expect((await r.run(`${plain} id=1`)).stdout).toMatch(/unknown before \d{4}-/);
    for (const key of ["1", "Id=1", "id=1 id=2"]) expect((await r.run(`${plain} ${key}`)).code).toBe(2);
    const half = await r.run(`${plain} id=1 --agent-url 127.0.0.1:${await freePort()}`);
    expect(half).toMatchObject({ code: 3, stdout: expect.stringMatching(/published[^]*at which it answers/) });
  });

  test("explain with no agent answers for every agent, or says that nobody listens", async () => {
    const r = await served();
    const ask = (id, ...more) => r.run(["explain", "--query", "q", "--key", `id=${id}`, ...more]);
    await r.send({ added: '{"id":1}' });
    expect(await ask(1)).toMatchObject({ code: 5, stdout: expect.stringMatching(/no_rule[^]*No agent has a rule/) });
    await r.subscribe("A");
    await r.subscribe("B", { operations: ["d"] });
    await r.send({ added: '{"id":2}' });
    const answer = await ask(2, "--json");
    expect([answer.code, answer.json().agents.map(({ reason }) => reason)]).toEqual([
      0,
      ["published", "operation_not_subscribed"],
    ]);
    expect((await ask(2)).stdout).toMatch(
      /^apps.depot.B +operation_not_subscribed +The change is an insert, and .* only for deletes\.$/m,
    );
    expect((await ask(3, "--json")).json()).toMatchObject({
      reason: "never_received",
      next: expect.stringContaining("key's value"),
    });
  });

  test("tail shows retired and allowed, but not for a dry run or an agent that was not retired", async () => {
    const r = await served();
    await r.subscribe("A");
    for (const words of ["allow A", "retire A --dry-run", "retire A", "allow A"]) await r.run(words);
    const { stdout } = await r.run("tail");
    expect(stdout.match(/(?<=Z  )\w+/g)).toEqual(["rule_added", "rule_removed", "retired", "allowed"]);
    expect(stdout).toMatch(/retired +agent=apps.depot.A\n.*allowed +agent=apps.depot.A\n$/);
  });

  test("each operating command in the manual has --json", async () => {
    const page = await readFile(new URL("../../docs/reference/commands.md", import.meta.url), "utf8");
    const [, section] = /^## Operating$([^]*?)^Tokens/m.exec(page);
    const shown = Array.from(section.matchAll(/^\| (`.*?) \|/gm)).flatMap(([, cell]) => {
      const [first, ...others] = cell.replaceAll("`", "").split(", ");
      return [first, ...others.map((name) => first.replace(/\S+$/, name))];
    });
    expect(shown).toEqual(expect.arrayContaining(["status", "dead-letters redrive", "resume"]));
    const without = [];
    for (const name of shown)
      if (!(await command(`${String(name)} --help`)).stdout.includes("--json")) without.push(name);
    expect(without).toEqual([]);
    expect(section).toMatch(/All\shave\s`--json`/);
  });

  test("tail --follow shows each decision once, through a restart that passes its place", async () => {
    const r = await served();
    await r.subscribe("Before");
    const child = spawnCommand(testScope(), { args: ["tail", "-f", "--json", "--url", r.url] });
    await child.waitForLine("Before");
    r.current = undefined;
    await expect.poll(() => child.stderr, { timeout: 20_000 }).toContain("Waiting for it");
    const next = await operated({ clock: r.clock, world: r.world });
    for (const name of "ABC") await next.subscribe(name);
    r.current = next;
    await child.waitForLine("depot/C");
    await next.subscribe("D");
    await child.waitForLine("depot/D");
    const names = child.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).agent.split("/")[2]);
    expect(names).toEqual(["Before", "A", "B", "C", "D"]);
    expect(child.stderr).toContain("restarted");
  });

  test("a server's text stays text, and only show prints rows", async () => {
    const r = await served();
    const [name, note] = ["x\u009b2J\u202e'$(y)\u2028", "PRIVATE\u001b[2J\u009b\u202e"];
    await r.deadLetter([name], [{ id: 1, note }]);
    const looks = ["status", "rules list", "tail", "export", "dead-letters list", "dead-letters discard --dry-run"];
    const explain = ["explain", "--query", "q", "--key", "id=1", "--agent", name];
    for (const words of [...looks.map((each) => each.split(" ")), explain]) {
      for (const { stdout } of [await r.run(words), await r.run([...words, "--json"])]) {
        expect(stdout).toContain("x\\u009b2J\\u202e");
        expect(stdout).not.toMatch(controls);
        expect(stdout).not.toContain("PRIVATE");
      }
    }
    const [{ id }] = await r.letters();
    const [plain, json] = [await r.run(`dead-letters show ${id}`), await r.run(`dead-letters show ${id} --json`)];
    expect(plain.stdout).toContain("PRIVATE\\u001b[2J\\u009b\\u202e");
    expect(plain.stdout + json.stdout).not.toMatch(controls);
    expect(JSON.parse(json.json().original).data.event.payload.after.note).toBe(note);
    await r.run(`dead-letters discard ${id}`);
    expect((await r.run([...explain, "--json"])).json().next).toContain(
      "--agent 'apps/depot/x\u009b2J\u202e'\\''$(y)\u2028' ",
    );
  });
});

describe("dead letters", () => {
  test("a redrive stops at a broken inbox, and then reaches its own recipient alone, page by page", async () => {
    const r = await served();
    await r.deadLetter(
      "AB",
      range(7).map((id) => ({ id })),
    );
    const broken = await r.run("dead-letters redrive --agent A --json");
    expect([broken.code, broken.json().results.length]).toEqual([1, 1]);
    r.broken.clear();
    expect((await r.run("dead-letters redrive --agent A --dry-run")).stdout).toContain("It would be: 7 redriven.");
    expect(r.received("A")).toEqual([]);
    const done = await r.run("dead-letters redrive --agent A --per-second 3");
    expect(done).toMatchObject({ code: 0, stdout: "7 redriven.\n", stderr: expect.stringContaining("6 so far") });
    expect([r.received("A").length, r.received("B").length]).toEqual([7, 0]);
    await r.unsubscribe("B");
    expect(await r.run("dead-letters redrive --all")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("7 incarnation_ended."),
    });
  });

  test("discarding everything needs --all, and an empty filter is not taken for none", async () => {
    const r = await served();
    await r.deadLetter(
      "A",
      range(1_003).map((id) => ({ id })),
    );
    for (const more of [[], ["--query", ""], ["--agent", ""], ["--since", ""], [""]]) {
      expect((await r.run(["dead-letters", "discard", ...more])).code).toBe(2);
    }
    const [first] = await r.letters();
    expect(await r.run(`dead-letters discard ${first.id} events-9`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("events-9"),
    });
    expect(await r.letters("--limit 5000")).toHaveLength(1_002);
    expect((await r.run("dead-letters list")).stderr).toContain("There are more");
    expect(await r.run("dead-letters discard --all")).toMatchObject({ code: 0, stdout: "1002 discarded.\n" });
    expect(await r.letters()).toEqual([]);
  });

  test("times are spans back from the server's clock, or ISO", async () => {
    const r = await served();
    await r.send({ added: "1" });
    await r.clock.advance(2 * 3_600_000);
    await r.send({ added: "2" });
    const between = new Date(r.clock.now() - 1_800_000).toISOString();
    const inParis = `${new Date(r.clock.now() + 1_800_000).toISOString().slice(0, 16)}+01:00`;
    const ids = async (flags) => (await r.letters(flags)).map(({ id }) => id);
    for (const time of ["1h", "1H30m", "1.5h", between, between.slice(0, 16), inParis]) {
      expect([await ids(`--until ${time}`), await ids(`--since ${time}`)]).toEqual([["events-0"], ["events-1"]]);
    }
    for (const time of ["2", "5ms", "01/02/2024", "2024-02-30", "2999-01-01"]) {
      expect(await r.run(`dead-letters list --since ${time}`)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("--since"),
      });
    }
  });
});

describe("rules", () => {
  test("remove, retire and allow change only what they name, and nothing in a dry run", async () => {
    const r = await served();
    for (const name of "ABC") for (const query_id of ["q", "other"]) await r.subscribe(name, { query_id });
    const left = async () =>
      (await r.run("rules list --json")).json().rules.map((rule) => rule.query_id[0] + rule.subscriber.agent_name);
    for (const flags of ["", " --agent A", " --query q"]) expect((await r.run(`rules remove${flags}`)).code).toBe(2);
    for (const words of ["rules remove --dry-run", "retire A --dry-run"])
      expect((await r.run(words)).stdout).toContain("Dry run");
    expect(await left()).toHaveLength(6);
    expect((await r.run("rules remove --agent A --query q")).code).toBe(0);
    expect((await r.run("rules remove --agent A --query q")).code).toBe(1);
    await r.run("retire B");
    expect(await left()).toEqual(["oA", "oC", "qC"]);
    expect((await r.subscribe("B")).isError).toBe(true);
    expect((await r.run("allow B --json")).json()).toEqual({ agent: "apps/depot/B", was_retired: true });
    expect((await r.subscribe("B")).isError).toBe(false);
    await r.run("rules remove --query other --all");
    expect(await left()).toEqual(["qB", "qC"]);
  });
});

describe("each failure says how to fix it", () => {
  const failure = (code, said) => ({ code, stdout: "", stderr: expect.stringContaining(said) });

  test("no connection, a bad URL, and a server that is not a router", async () => {
    expect(await command(`status --url 127.0.0.1:${await freePort()}`)).toMatchObject(
      failure(3, "drasi-agent-router serve"),
    );
    expect(await command("status --url ftp://127.0.0.1")).toMatchObject(failure(2, "--url must be"));
    const other = await listen((_, response) => response.end("<html>"));
    expect(await command(`queries --url ${other}`)).toMatchObject(failure(3, "not as a router does"));
    const r = await served();
    expect(await command(`queries --url ${r.url}/mcp`)).toMatchObject(failure(3, "not as a router does"));
    expect(await command(`dead-letters discard --all --agent-url ${r.url}`)).toMatchObject(
      failure(3, "A router takes --url"),
    );
    expect(r.calls).not.toContain("/admin/dead-letters/discard");
  });

  test("a redirect is not followed", async () => {
    const r = await served();
    const url = await listen((request, response) => response.writeHead(307, { location: r.url + request.url }).end());
    expect([(await command(`status --url ${url}`, { ADMIN_TOKEN: "t" })).code, r.calls]).toEqual([3, []]);
  });

  test("a token that is missing, wrong or not set on the router", async () => {
    const [guarded, bare] = [await served({ adminToken: "right" }), await served({ isLocal: false })];
    expect(await guarded.run("status")).toMatchObject(failure(4, "wants its admin token. Set ADMIN_TOKEN"));
    expect(await guarded.run("status", { ADMIN_TOKEN: "wrong" })).toMatchObject(
      failure(4, "refused the token in ADMIN_TOKEN"),
    );
    expect(await guarded.run("status", { ADMIN_TOKEN: "a\nb" })).toMatchObject(failure(2, "ADMIN_TOKEN must be"));
    expect((await guarded.run("status", { ADMIN_TOKEN: "right\n" })).code).toBe(0);
    expect(await bare.run("retire apps/depot/A")).toMatchObject(failure(4, "Start the router with ADMIN_TOKEN"));
  });
});
