import { resyncAdvice } from "./gaps.ts";
import { command } from "./shell-command.ts";

interface Situation {
  readonly stage: "router" | "broker" | "agent";
  readonly reason: string;
  readonly query: string;
  readonly agent: string;
  readonly url: string;
  /** Only if the agent answered. */
  readonly agentUrl: string | undefined;
  /** The dead letter that the change became, if that is still kept. */
  readonly letterId: string | undefined;
  /** The agent has reported a gap in this query. */
  readonly hasGap: boolean;
  readonly isRetired: boolean | undefined;
  readonly operationsNow: readonly string[] | undefined;
}

const noReplay = "The router does not send a change again, so the agent will hear only of the row's next change.";
const letterNotFound = "Its dead letter was not found, and may have been discarded. See those that are kept:";

/** What an operator should do about the reason that `explain` found. */
export function nextStep(situation: Situation): string {
  const advice = situation.stage === "agent" ? atAgent(situation) : atRouter(situation);
  return new Map(Object.entries(advice)).get(situation.reason) ?? "See docs/guides/be-on-call.md.";
}

function atRouter({
  query,
  agent,
  url,
  agentUrl,
  letterId,
  hasGap,
  isRetired,
  operationsNow,
}: Situation): Record<string, string> {
  const run = (...words: string[]): string => command([...words, "--url", url]);
  const subscribe = operationsNow?.length
    ? "It has a rule now."
    : "Have the agent subscribe. If it has, and the rule was removed, run resubscribe with its --agent-url.";
  return {
    never_received: `Check the key's value, that the row is in the query's result, and that the query is listed in the Reaction or, if it has sql, is not failing. Look for refused events: ${run("dead-letters", "list", "--query", query)}`,
    no_rule: isRetired
      ? `The agent is retired. ${noReplay} Allow it, then run resubscribe with its --agent-url: ${run("allow", agent)}`
      : `${subscribe} ${noReplay}`,
    not_allowed: `Add the agent's app ID to "allow" in the query's file. ${noReplay}`,
    operation_not_subscribed: `Have the agent subscribe with this operation too. ${noReplay}`,
    deferred: "The broker and the state store both failed. Mend them, and the sidecar will send the event again.",
    in_outbox: `Mend the broker or the inbox's topic, and the outbox will empty by itself. Watch it: ${run("status", "--agent", agent)}`,
    dead_letter:
      letterId === undefined
        ? `${letterNotFound} ${run("dead-letters", "list", "--agent", agent, "--query", query)}`
        : `Read it (${run("dead-letters", "show", letterId)}). Mend the inbox, then: ${run("dead-letters", "redrive", letterId)}`,
    stale_incarnation: `The subscription ended before it could be sent. ${noReplay}`,
    published:
      agentUrl === undefined
        ? "The router has done its part. To see what the agent did with it, give an --agent-url at which it answers."
        : hasGap
          ? `The agent has no record of it, and has reported a gap. If its time is in one, the broker lost it: see that the inbox is not trimmed. ${resyncAdvice(query, agentUrl)}`
          : "The agent has no record of it. Check that it is running, and that its sidecar reads the router's egress broker.",
  };
}

function atAgent({ query, url, letterId, agentUrl = "" }: Situation): Record<string, string> {
  const run = (...words: string[]): string => command([...words, "--agent-url", agentUrl]);
  const status = run("status", "--url", url);
  const list = run("dead-letters", "list", "--query", query);
  const redrive =
    letterId &&
    `Read why, with any GiveUp's reason (${run("dead-letters", "show", letterId)}). Mend the cause, then: ${run("dead-letters", "redrive", letterId)}`;
  return {
    stale_incarnation:
      "It was sent for a subscription that has ended. If this goes on, the router's rule is out of date: remove it, then run resubscribe.",
    operation_not_subscribed: `Have the agent subscribe with this operation too. ${noReplay}`,
    filtered: `If it should have woken the agent, change the subscription's "where" or "changed". See them: ${status}`,
    duplicate: "Nothing: this is a second copy, and the first one counts.",
    merged:
      'Nothing: a later change or a current row stood for it. If each change needs a wake of its own, turn off "coalesce" and "stale".',
    stale: "Nothing: its row was settled before its turn.",
    followed: 'Nothing, unless it should wake the agent: then add its operation to "operations".',
    waits_only: 'Nothing, unless its changes should wake the agent: then take "wakes: false" from the subscription.',
    open_wait: "Nothing: onResume is called when the row that it waits for matches, or when its time is up.",
    open_approval: `A person must decide. Read the action, then approve or reject it: ${run("approvals", "list")}`,
    waiting_for_budget: `It will run when the budget allows. To run it sooner, raise pacing.wakesMax, or the cap of spend or perGroup, and restart the agent. See what is left: ${status}`,
    paused: `Let the agent go on: ${run("resume")}`,
    suspended: `Put the query's file back, or mend what the router refused and run: ${run("resubscribe")}`,
    outage: "Mend what the handler calls; onError gets its errors. The change is kept, and runs once a try succeeds.",
    waiting: `It will run in its turn. See how many are waiting: ${status}`,
    running: "The handler has it now. Ask again shortly.",
    expired: 'If such changes matter, loosen the subscription\'s "catchUp" or "expiresAt".',
    dropped: 'Raise pacing.wakesMax, or set pacing.overBudget to "wait".',
    handler_failed:
      redrive ??
      `Find the cause in the handler's own log, and mend it. Once its retries are spent it is a dead letter: ${list}`,
    dead_letter: redrive ?? `${letterNotFound} ${list}`,
    done: "Nothing: the handler ran and returned. If it did the wrong thing, look at the agent's instructions and log.",
  };
}
