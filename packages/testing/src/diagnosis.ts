import type { Agent, AgentStatus } from "@drasi-agent-router/consumer";
import type { Operation } from "@drasi-agent-router/contracts";
import type { RecordingLogger } from "@drasi-agent-router/runtime/testing";
import type { TestWake } from "./recorder.ts";

export interface RunningAgent {
  readonly name: string;
  readonly agent: Agent;
  readonly log: RecordingLogger;
}

type Counts = AgentStatus["counts"];

const causes: Partial<Record<keyof Counts, string>> = {
  filtered: "by where or changed, or by operations, stale or wakes: false",
  merged: "by coalesce or catchUp, or by current rows",
  expired: "by expiresAt or catchUp",
  dropped: "because the budget is spent",
  discarded: "because the subscription changed",
};

/** Why changes to a query woke no handler of this agent. `before` holds its counts from before they were sent. */
export async function whyNotWoken(
  { name, agent }: RunningAgent,
  sent: { readonly queryId: string; readonly operations: readonly Operation[]; readonly before: Counts | undefined },
): Promise<string> {
  const subscriptions = await agent.listSubscriptions();
  const subscription = subscriptions.find(({ queryId }) => queryId === sent.queryId);
  if (!subscription) {
    const others = subscriptions.map(({ queryId }) => JSON.stringify(queryId)).join(", ");
    return `${name} is not subscribed to it (its subscriptions: ${others || "none"}).`;
  }
  if (subscription.status !== "active") return `${name}'s subscription is ${subscription.status}.`;
  if (!sent.operations.some((operation) => subscription.operations.includes(operation))) {
    return `${name} subscribes only to the operations ${subscription.operations.join(", ")}.`;
  }
  let lastLetter = "";
  for await (const { reason, detail } of agent.deadLetters()) lastLetter = `(${reason}: ${detail})`;
  const { counts } = await agent.status();
  const fates = (Object.keys(counts) as (keyof Counts)[]).flatMap((fate) => {
    const count = counts[fate] - (sent.before?.[fate] ?? 0);
    return count === 0 ? [] : `${count} ${fate} ${fate === "dead" ? lastLetter : (causes[fate] ?? "")}`.trim();
  });
  return `${name} counted ${fates.join(", ") || "no new change"}.`;
}

/** Why this agent's journal is not empty, if it is not. */
export async function whyWaiting({ name, agent, log }: RunningAgent, wakes: readonly TestWake[]): Promise<string[]> {
  const { waiting, paused, wakesLeft, lanes } = await agent.status();
  if (waiting === 0 && !lanes.some(({ cause }) => cause === "loading_rows")) return [];
  const last = wakes.findLast(({ agentName }) => agentName === name);
  const warning = log.lines.findLast(({ level }) => level === "warn" || level === "error");
  const reasons = [
    paused && "It is paused: call resume().",
    wakesLeft === 0 && "Its budget, pacing.wakesMax, is spent.",
    ...lanes.map(({ queryId, state, cause, limit, cappedKeys, cappedGroups }) => {
      const capped = cappedKeys > 0 ? "held back by keyCap" : cappedGroups && "a group is held back by perGroup";
      const trouble = capped || (limit ? `spend.${limit}Max is spent` : state !== "ready" && (cause ?? state));
      return trouble && wakesLeft > 0 && `The lane of ${JSON.stringify(queryId)} is not ready: ${trouble}.`;
    }),
    last?.error instanceof Error && `Its last wake threw ${last.error.name}.`,
    warning && `Its last warning: ${warning.message}`,
  ].filter(Boolean);
  return [`${name} has ${waiting} waiting. ${reasons.join(" ") || "Is batchWaitMs or coalesce holding them?"}`];
}
