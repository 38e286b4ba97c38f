import type { AgentReason, Health, Lane, Reason, RouterReason, Stage } from "./generated/types.ts";

type Meaning = readonly [title: string, health: Health];

const atRouter: Readonly<Record<RouterReason, Meaning>> = {
  never_received: ["No change of this row has reached the router", "attention"],
  no_rule: ["The agent was not subscribed", "attention"],
  not_allowed: ["The agent may not see this query", "attention"],
  operation_not_subscribed: ["The agent did not ask for this kind of change", "attention"],
  deferred: ["The router could not send it", "trouble"],
  in_outbox: ["Held by the router, since the inbox would not take it", "trouble"],
  dead_letter: ["The router gave up on sending it", "trouble"],
  stale_incarnation: ["The subscription ended before it was sent", "attention"],
  published: ["Sent to the agent's inbox", "ok"],
};

const atAgent: Readonly<Record<AgentReason, Meaning>> = {
  never_received: ["It has not reached the agent", "attention"],
  stale_incarnation: ["It was for a subscription that has ended", "attention"],
  operation_not_subscribed: ["The agent did not ask for this kind of change", "attention"],
  filtered: ["Filtered out by the subscription", "attention"],
  duplicate: ["A copy of an earlier change", "ok"],
  merged: ["Merged into another change", "ok"],
  stale: ["Its row was settled before its turn", "ok"],
  followed: ["Heard only to follow its row", "ok"],
  waits_only: ["Heard only to end waits", "ok"],
  open_wait: ["The agent is waiting for a row or a time", "ok"],
  open_approval: ["Waiting for a person's approval", "attention"],
  waiting_for_budget: ["Waiting for budget", "attention"],
  paused: ["The agent is paused", "attention"],
  suspended: ["The subscription is suspended", "trouble"],
  outage: ["The handler keeps failing", "trouble"],
  waiting: ["Waiting for its turn", "ok"],
  running: ["The agent is working on it", "ok"],
  expired: ["It expired before its turn", "attention"],
  dropped: ["Dropped, since the budget was spent", "attention"],
  handler_failed: ["The handler failed", "trouble"],
  dead_letter: ["The agent gave up on it", "trouble"],
  replay_cancelled: ["Its replay was cancelled", "ok"],
  done: ["It woke the agent, which finished", "ok"],
};

/** A reason that only a later release knows is shown as its code. */
export function meaningOf(stage: Stage, reason: Reason): { title: string; health: Health } {
  const [title, health] = lookUp(stage === "agent" ? atAgent : atRouter, reason) ?? [reason, "attention"];
  return { title, health };
}

const letterTitles: Readonly<Record<string, string>> = {
  handler_failed: "The handler threw on every attempt",
  timeout: "The handler ran out of time",
  gave_up: "The handler gave up",
  interrupted: "The agent kept crashing during the wake",
  blocked: "An earlier change of its row kept failing",
  key_cap: "Its row woke the agent too often",
};

/** Most reasons for a dead letter are plain words already, such as `outbox_full`. */
export function letterTitleOf(reason: string): string {
  return lookUp(letterTitles, reason) ?? reason.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
}

const suspensions: Readonly<Record<NonNullable<Lane["cause"]>, string>> = {
  subscription_pending: "The router has yet to confirm the subscription.",
  code_missing: "The agent's code has to declare the subscription, or subscribe again.",
  loading_rows: "The query's current rows are being loaded.",
  query_missing: "The query has left the router's catalog.",
  subscription_refused: "The router refused the subscription.",
};

/** One sentence on what holds a lane back, if anything does. */
export function laneWaitOf({ state, cause, limit, capped_keys, capped_groups }: Lane): string | undefined {
  if (state === "outage") return "The handler keeps failing, so one wake at a time is tried.";
  if (state === "suspended") return lookUp(suspensions, cause ?? "") ?? "The subscription is suspended.";
  if (state === "over_budget") return `The budget for ${limit ?? "wakes"} is spent.`;
  if (capped_keys > 0) return `${counted(capped_keys, "row")} woke the agent too often, so keyCap holds them back.`;
  return capped_groups ? `${counted(capped_groups, "group")} reached a cap of perGroup.` : undefined;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function lookUp<Value>(table: Readonly<Record<string, Value>>, name: string): Value | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}
