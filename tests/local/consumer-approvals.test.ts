import { describe, expect, test } from "vitest";
import { gate, range } from "../support/rig.ts";
import { hour, minute, rows } from "../support/scheduling.ts";
import { brief, whyOf } from "../support/table-rig.ts";
import { outcomesOf, started, waitForEach } from "../support/waiting.ts";

describe("an approval", () => {
  const action = { refund: 12.5 };
  const ask = (wake) => wake.askApproval({ change: wake.changes[0], action, timeoutMs: hour });

  async function asked(options, rigOptions) {
    const made = await started({ onWake: ask, ...options }, rigOptions);
    await made.r.put({ id: 0, n: 1 });
    await made.r.clock.advance(1_000);
    const [approval] = await made.agent.approvals();
    return { ...made, approval };
  }

  test.each([true, false])(
    "decided as %s in another replica gives its exact action, and is audited",
    async (approved) => {
      const { r, agent, settings, approval } = await asked({}, { hasRows: true });
      expect(approval).toMatchObject({ queryId: "parcels", action, change: { after: { n: 1 } } });
      expect(await whyOf(agent, 0)).toEqual(["done", "open_approval"]);
      const other = await r.start(settings);
      await other.decide(approval.id, { approved, by: "on-call" });
      await r.idle(agent);
      const outcome = approved ? "approved" : "rejected";
      expect(r.resumes).toMatchObject([
        { id: approval.id, outcome, action, by: "on-call", changes: [{ after: { n: 1 } }] },
      ]);
      const results = [];
      for await (const { result, request } of agent.audit()) results.push([result, request?.by]);
      expect(results).toEqual([
        ["finished", undefined],
        [outcome, "on-call"],
        ["finished", "on-call"],
      ]);
      expect(await agent.approvals()).toEqual([]);
    },
  );

  test("of two decisions at once, one counts, and one after the timeout does not", async () => {
    const { r, agent, settings, approval } = await asked();
    const other = await r.start(settings);
    const results = await r.clock.until(
      Promise.allSettled([agent, other].map((each, at) => each.decide(approval.id, { approved: !at }))),
    );
    expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(["not_found"]);
    await r.put({ id: 1 });
    await r.idle(agent);
    const [{ id }] = await agent.approvals();
    await r.clock.advance(hour);
    await expect(agent.decide(id, { approved: true })).rejects.toMatchObject({ code: "not_found" });
    expect(outcomesOf(r)).toEqual([expect.stringMatching(/approved|rejected/), "timeout"]);
  });

  test.each([
    ["is updated", (r) => r.put({ id: 0, n: 2 }), "u0=2"],
    ["leaves", (r) => r.remove(0), "d0"],
  ])("ends as row_changed if its row %s, though the subscription asks only for inserts", async (_, change, seen) => {
    const { r, agent, approval } = await asked();
    await r.put({ id: 0, n: 1 });
    await change(r);
    await r.idle(agent);
    expect([outcomesOf(r), brief(r.resumes)]).toEqual([["row_changed"], [seen]]);
    await expect(agent.decide(approval.id, { approved: true })).rejects.toMatchObject({ code: "not_found" });
  });

  test("ends as row_changed if its row changed while the change waited, before a crash", async () => {
    const { r, agent, settings } = await started({ onWake: ask });
    await agent.pause();
    await r.put({ id: 0, n: 1 });
    await r.put({ id: 0, n: 2 });
    await r.clock.advance(minute);
    const next = await r.crashAndStart(agent, settings);
    await next.resume();
    await r.idle(next);
    expect([brief(r.wakes), outcomesOf(r)]).toEqual([["i0=1"], ["row_changed"]]);
  });

  test("ends as row_changed, and a wait finds its current row, though 32 MiB of changes came after theirs", async () => {
    const onWake = (wake) => Promise.all([ask(wake), waitForEach()(wake)]);
    const { r, agent } = await started({ onWake }, { hasRows: true });
    await agent.pause();
    await r.put({ id: 0, n: 1 });
    await r.put({ id: 0, n: 2 });
    await r.put(rows(1), "vans");
    for (const id of range(34, 1)) await r.put({ id, text: "x".repeat(2 ** 20) }, "vans");
    await r.clock.advance(1_000);
    r.routerBackend.crash();
    await agent.resume();
    await r.idle(agent);
    expect(outcomesOf(r)).toEqual(["row_changed"]);
    await r.restartRouter();
    await r.clock.advance(minute);
    expect(outcomesOf(r)).toEqual(["row_changed", "matched"]);
  });

  test("that was given still ends as row_changed until its call starts, and not after", async () => {
    const held = gate();
    const { r, agent, approval } = await asked({ onResume: () => held });
    await agent.pause();
    await agent.decide(approval.id, { approved: true });
    await r.clock.advance(1_000);
    await r.put([{ id: 0, n: 2 }, { id: 1 }]);
    await agent.resume();
    await r.clock.advance(1_000);
    await agent.decide((await agent.approvals())[0].id, { approved: true });
    await r.clock.advance(1_000);
    await r.remove(1);
    held.open();
    await r.idle(agent);
    expect(outcomesOf(r)).toEqual(["row_changed", "approved"]);
  });

  test("has another ID for another action, so an answer to a failed attempt approves nothing", async () => {
    const ids = [];
    const onWake = async (wake) => {
      ids.push(
        (await wake.askApproval({ change: wake.changes[0], action: Math.min(wake.attempt, 2), timeoutMs: hour })).id,
      );
      if (wake.attempt < 3) throw new Error("no");
    };
    const { r, agent } = await asked({ onWake });
    await r.idle(agent);
    expect(await agent.approvals()).toMatchObject([{ id: ids[1], action: 2 }]);
    await expect(agent.decide(ids[0], { approved: true })).rejects.toMatchObject({ code: "not_found" });
  });

  test("is bound to the row as it came, whatever the handler does to it", async () => {
    const { approval } = await asked(
      { onWake: (wake) => ((wake.changes[0].after.n = 9), ask(wake)) },
      { hasRows: true },
    );
    expect(approval.change.after.n).toBe(1);
  });
});
