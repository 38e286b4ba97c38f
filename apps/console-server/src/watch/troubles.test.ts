import { expect, test } from "vitest";
import { troublesOfAgent } from "./troubles.ts";

const now = 100_000_000;

function troublesOf({ presence = "running", inbox = {}, status = {}, lane, subscribedAt = now - 2 }) {
  const lanes = lane ? [{ query_id: "q", state: "ready", capped_keys: 0, ...lane }] : [];
  const reading = {
    queryIds: ["q"],
    subscribedAt,
    status: { waiting: 0, dead_letters: 0, gaps: { latest: [] }, lanes, ...status },
  };
  return troublesOfAgent({
    name: "a/b/c",
    watch: { found: { presence }, reading },
    inbox: { rules: 1, backlog: 0, unread: 0, dead_letters: 0, ...inbox },
    inboxesAsOf: now - 1,
    now,
  }).map(({ kind, health }) => `${kind} ${health}`);
}

const gapAt = (reported_at) => ({ gaps: { latest: [{ missed: 1, reported_at }] } });

test.each([
  [{ inbox: { backlog: 3, unread: 3 } }, []],
  [{ inbox: { backlog: 3, unread: null } }, ["outbox_stuck trouble"]],
  [{ inbox: { rules: 0 } }, ["rules_missing trouble"]],
  [{ inbox: { rules: 0 }, subscribedAt: now }, []],
  [{ inbox: { rules: 0, is_retired: true } }, ["retired attention"]],
  [{ inbox: { rules: 0, is_retired: true }, presence: "stopped" }, []],
  [{ presence: "stopped" }, ["agent_stopped attention"]],
  [{ status: { paused: true }, lane: { state: "outage" } }, ["outage trouble", "paused attention"]],
  [{ lane: { state: "over_budget" } }, []],
  [{ lane: { state: "over_budget" }, status: { waiting: 1 } }, ["over_budget attention"]],
  [{ lane: { state: "suspended", cause: "loading_rows" } }, []],
  [{ lane: { state: "suspended", cause: "query_missing" } }, ["suspended trouble"]],
  [{ lane: { capped_keys: 2 } }, ["keys_capped attention"]],
  [{ status: gapAt(now - 86_399_999) }, ["gaps trouble"]],
  [{ status: gapAt(now - 86_400_000) }, []],
])("%j has %j", (facts, expected) => {
  expect(troublesOf(facts)).toEqual(expected);
});
