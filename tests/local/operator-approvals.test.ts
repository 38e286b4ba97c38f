import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { eventually } from "../support/index.ts";
import { follow, running } from "../support/operated-agent.ts";

/** An agent that asks to do each of the actions, one for each row. */
async function asking(...actions) {
  const resumes = [];
  const r = await running({
    async onWake({ changes, askApproval }) {
      for (const change of changes) {
        await askApproval({ change, action: actions[change.after.id], note: "why", timeoutMs: 3_600_000 });
      }
    },
    options: { subscriptions: { q: { key: ["id"] } }, onResume: (resume) => void resumes.push(resume) },
  });
  for (const id of actions.keys()) {
    await r.emit({ id });
    await eventually(async () => (await r.agent.status()).approvals === id + 1);
  }
  const ids = (await r.agent.approvals()).map(({ id }) => id);
  return { ...r, ids, resumed: (count) => eventually(() => resumes.length >= count && resumes) };
}

/** The next command has a terminal, at which someone types this and then ends the input. */
function typing(text) {
  const input = Object.assign(new PassThrough(), { isTTY: true }).end(text);
  const spy = vi.spyOn(process, "stdin", "get").mockReturnValue(input);
  onTestFinished(() => spy.mockRestore());
}

const actionsIn = (text) => Array.from(text.matchAll(/^ACTION +(.*)$/gm), ([, json]) => json);

test("status and explain lead to the approvals, and a decision reaches the agent and the audit", async () => {
  const r = await asking({ refund: 9007199254740993n }, { refund: 5 });
  expect(r.ids[0]).toMatch(/^approval-/);
  const status = await r.ofAgent("status");
  expect(status).toMatchObject({ code: 0, stdout: expect.stringContaining("Open waits: 0. Open approvals: 2.") });
  expect(status.stderr).toContain("approvals list --agent-url");
  const listed = await follow(await r.explained(0, "open_approval"));
  expect(actionsIn(listed.stdout)).toEqual(['{"refund":9007199254740993}', '{"refund":5}']);
  expect(listed.stdout).toMatch(new RegExp(`^ID +${r.ids[0]}\nQUERY +q\n[^]*"after":{"id":0}[^]*NOTE +"why"`));
  const first = await r.ofAgent("approvals list --limit 1 --json");
  expect(first.json()).toMatchObject({ approvals: [{ id: r.ids[0] }], has_more: true });
  expect(first.stderr).toContain("Raise --limit");

  const approved = await r.ofAgent(`approvals approve ${r.ids[1]} --by Ada --yes --json`);
  expect([approved.code, approved.json()]).toEqual([0, { id: r.ids[1], outcome: "approved" }]);
  expect(actionsIn(approved.stderr)).toEqual(['{"refund":5}']);
  expect(await r.ofAgent(`approvals reject ${r.ids[0]}`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("\nRejected."),
  });
  expect(await r.resumed(2)).toMatchObject([
    { outcome: "approved", by: "Ada", action: { refund: 5 } },
    { outcome: "rejected", id: r.ids[0] },
  ]);
  const audited = [];
  for await (const { request } of r.agent.audit()) audited.push(request);
  expect(audited).toContainEqual({ id: r.ids[1], outcome: "approved", by: "Ada" });
  expect((await r.ofAgent("approvals list")).stdout).toBe("No approval is open.\n");
});

test("approve shows the action first, and approves nothing until that is confirmed", async () => {
  const r = await asking("refund");
  const approve = () => r.ofAgent(`approvals approve ${r.ids[0]}`);
  const piped = await approve();
  expect(piped).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
  expect(actionsIn(piped.stdout)).toEqual(['"refund"']);
  for (const text of ["n\n", "\n", "yesterday\n", ""]) {
    typing(text);
    expect(await approve()).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was approved.") });
  }
  expect(await r.agent.approvals()).toHaveLength(1);
  typing("y\n");
  expect(await approve()).toMatchObject({ code: 0, stderr: expect.stringContaining("Approve this action?") });
  expect(await r.resumed(1)).toMatchObject([{ outcome: "approved" }]);
});

test("an action is shown whole, and nothing in it can hide, move the cursor or forge a line", async () => {
  const unseen = "\u001b[2K\r\u009b1A\u202e\u200b\u{e0041}\u3164\u00a0\u2028";
  const action = { say: `é 日本${unseen}\nACTION   "harmless"${" ".repeat(300)}`, rest: `${"x".repeat(15_000)}END` };
  const r = await asking(action);
  for (const words of ["approvals list", `approvals approve ${r.ids[0]}`]) {
    const { stdout } = await r.ofAgent(words);
    expect(actionsIn(stdout).map((json) => JSON.parse(json))).toEqual([action]);
    expect(stdout.replace("é 日本", "")).toMatch(/^[ -~\n]+$/);
    expect(stdout).not.toContain(" ".repeat(10));
  }
  const { stdout, json } = await r.ofAgent("approvals list --json");
  expect(JSON.parse(json().approvals[0].action)).toEqual(action);
  expect(stdout.replace("é 日本", "")).toMatch(/^[ -~\n]+$/);
});

test("an approval that is unknown, decided or of a changed row is refused, as is a caller without the token", async () => {
  const r = await asking("first", "second");
  for (const words of ["list", `approve ${r.ids[0]} --yes`]) {
    expect(await r.ofAgent(`approvals ${words}`, {})).toMatchObject({ code: 4, stdout: "" });
  }
  expect((await r.ofAgent(`approvals reject ${r.ids[0]} --by ${"a".repeat(257)}`)).code).toBe(2);
  expect((await r.ofAgent(`approvals reject ${r.ids[0]}`)).code).toBe(0);
  await r.ofRouter('emit --query q --before {"id":1}');
  expect((await r.resumed(2)).map(({ outcome }) => outcome)).toEqual(["rejected", "row_changed"]);
  for (const id of [...r.ids, "unknown"]) {
    const refusal = { code: 2, stdout: "", stderr: expect.stringContaining("No such approval is open") };
    expect(await r.ofAgent(`approvals approve ${id} --yes`)).toMatchObject(refusal);
  }
});
