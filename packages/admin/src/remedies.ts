import type { AgentReason, Gap, Reason, Remedy, RemedyAction, RouterReason, RowKey, Stage } from "./generated/types.ts";
import { lookUp } from "./reasons.ts";

/** What is known of one row and one agent, once their stories are joined. */
export interface RemedyInput {
  readonly stage: Stage;
  readonly reason: Reason;
  readonly agent: string;
  readonly queryId: string;
  readonly key: RowKey;
  readonly hasAgentAnswered: boolean;
  /** The dead letter that the change became, if that is still kept. */
  readonly letterId: string | undefined;
  /** The agent's latest gap in this query. */
  readonly gap: Gap | undefined;
  readonly isRetired: boolean;
  readonly hasRuleNow: boolean;
  readonly hasHistory: boolean;
  /** When the router took the change, if it knows of it. */
  readonly routedAt: number | undefined;
  /** The row left the result. False if the router knows nothing of the change. */
  readonly isDelete: boolean;
}

/** A remedy that neither a terminal nor a page has worded yet. */
export interface Advice {
  /** It has no closing full stop, so that a command can follow. */
  readonly text: string;
  /** One call that does what the last sentence says. */
  readonly action?: RemedyAction | undefined;
  /** What to look at. */
  readonly view?: "inbox" | "agent" | "filters" | "approvals" | "dead_letters" | "refused_events" | undefined;
}

const labels: Readonly<Record<RemedyAction["kind"], string>> = {
  resume: "Resume the agent",
  resubscribe: "Resubscribe",
  allow: "Allow the agent",
  resync: "Send current rows",
  redrive: "Redrive it",
  replay: "Replay",
};

const screens: Readonly<Record<NonNullable<Advice["view"]>, Remedy["screen"]>> = {
  inbox: "agent",
  agent: "agent",
  filters: "what_if",
  approvals: "needs_you",
  dead_letters: "needs_you",
  refused_events: "query",
};

const letterNotFound = "Its dead letter was not found, and may have been discarded. See those that are kept";
const neverReceived: Advice = {
  text: "Check the key's value, that the row is in the query's result, and that the query is listed in the Reaction or, if it has sql, is not failing. Look for refused events",
  view: "refused_events",
};
const deferred: Advice = {
  text: "The broker and the state store both failed. Mend them, and the sidecar will send the event again",
};

export function adviceOf(input: RemedyInput): Advice {
  const table = input.stage === "agent" ? atAgent(input) : atRouter(input);
  return lookUp<Advice>(table, input.reason) ?? { text: "This reason is from a later release. See its manual" };
}

/** For the furthest that a change got with any agent. */
export function adviceForAll(reason: RouterReason): Advice {
  if (reason === "never_received") return neverReceived;
  if (reason === "deferred") return deferred;
  if (reason === "no_rule") return { text: "Have an agent subscribe to the query" };
  return { text: "Name one agent with --agent or --agent-url, to see what to do for it" };
}

/** Fills a gap from history if there is one, and otherwise with the query's current rows. */
export function gapAdviceOf(gap: Gap, { agent, hasHistory }: Pick<RemedyInput, "agent" | "hasHistory">): Advice {
  const { query_id, replay } = gap;
  return hasHistory && replay
    ? { text: "Replay the changes that were missed", action: { kind: "replay", agent, ...replay } }
    : { text: "Give the agent the query's current rows", action: { kind: "resync", agent, query_id } };
}

export function remedyOf({ text, action, view }: Advice): Remedy {
  return { text: `${text}.`, button: action && { label: labels[action.kind], action }, screen: view && screens[view] };
}

/** Adds how the agent can come to hear of a change that has passed it by. */
function withReplay(text: string, input: RemedyInput): Advice {
  const { agent, queryId: query_id, key, routedAt: since, hasHistory, hasRuleNow } = input;
  if (!hasHistory || since === undefined) {
    return {
      text: `${text} The router does not send a change again, so the agent will hear only of the row's next change`,
    };
  }
  const action: RemedyAction = { kind: "replay", agent, query_id, key, since };
  return { text: `${text} Then replay the row from history`, action: hasRuleNow ? action : undefined };
}

function withRedrive(text: string, keeper: "router" | "agent", { agent, letterId }: RemedyInput): Advice | undefined {
  if (letterId === undefined) return undefined;
  return { text, action: { kind: "redrive", agent, keeper, letter_id: letterId }, view: "dead_letters" };
}

function atRouter(input: RemedyInput): Record<RouterReason, Advice> {
  return {
    never_received: neverReceived,
    no_rule: whenNoRule(input),
    not_allowed: withReplay(`Add the agent's app ID to "allow" in the query's file.`, input),
    operation_not_subscribed: withReplay("Have the agent subscribe with this operation too.", input),
    deferred,
    in_outbox: {
      text: "Mend the broker or the inbox's topic, and the outbox will empty by itself. Watch its backlog",
      view: "inbox",
    },
    dead_letter: withRedrive("Mend the inbox, then redrive it", "router", input) ?? {
      text: letterNotFound,
      view: "dead_letters",
    },
    stale_incarnation: withReplay("The subscription ended before it could be sent. Have the agent subscribe.", input),
    published: whenPublished(input),
  };
}

function whenNoRule(input: RemedyInput): Advice {
  const { agent, isRetired, hasRuleNow, hasAgentAnswered } = input;
  if (isRetired) {
    return {
      text: "The agent is retired, and hears nothing. Allow it, then resubscribe",
      action: { kind: "allow", agent },
    };
  }
  if (hasRuleNow) return withReplay("It has a rule now.", input);
  return {
    text: "Have the agent subscribe. If it has, and the rule was removed, run resubscribe",
    action: hasAgentAnswered ? { kind: "resubscribe", agent } : undefined,
  };
}

function whenPublished(input: RemedyInput): Advice {
  const { hasAgentAnswered, gap } = input;
  if (!hasAgentAnswered) {
    return {
      text: "The router has done its part. To see what the agent did with it, give an --agent-url at which it answers",
    };
  }
  if (!gap) {
    return {
      text: "The agent has no record of it. Check that it is running, and that its sidecar reads the router's egress broker",
    };
  }
  const { text, action } = gapAdviceOf(gap, input);
  return {
    text: `The agent has no record of it, and has reported a gap. If its time is in one, the broker lost it: see that the inbox is not trimmed. ${text}`,
    action,
  };
}

function atAgent(input: RemedyInput): Record<AgentReason, Advice> {
  const { agent, hasHistory } = input;
  const redrive = withRedrive("Mend the cause, then redrive it", "agent", input);
  const deleteNote = input.isDelete ? 'This is a delete, which has no "after", so a test of that is false. ' : "";
  const thenReplay = (text: string): Advice => (hasHistory ? withReplay(`${text}.`, input) : { text });
  return {
    never_received: { text: "Check that the agent is running, and that it has subscribed to the query" },
    stale_incarnation: {
      text: "It was sent for a subscription that has ended. If this goes on, the router's rule is out of date: remove it, then run resubscribe",
    },
    operation_not_subscribed: withReplay("Have the agent subscribe with this operation too.", input),
    filtered: {
      text: `${deleteNote}If it should have woken the agent, change the subscription's "where" or "changed". See what they are now`,
      view: "filters",
    },
    duplicate: { text: "Nothing: this is a second copy, and the first one counts" },
    merged: {
      text: 'Nothing: a later change or a current row stood for it. If each change needs a wake of its own, turn off "coalesce" and "stale"',
    },
    stale: { text: "Nothing: its row was settled before its turn" },
    followed: { text: 'Nothing, unless it should wake the agent: then add its operation to "operations"' },
    waits_only: {
      text: 'Nothing, unless its changes should wake the agent: then take "wakes: false" from the subscription',
    },
    open_wait: { text: "Nothing: onResume is called when the row that it waits for matches, or when its time is up" },
    open_approval: { text: "A person must decide. Read the action, then approve or reject it", view: "approvals" },
    waiting_for_budget: {
      text: "It will run when the budget allows. To run it sooner, raise pacing.wakesMax, or the cap of spend or perGroup, and restart the agent. See what is left",
      view: "agent",
    },
    paused: { text: "Let the agent go on", action: { kind: "resume", agent } },
    suspended: {
      text: "Put the query's file back, or mend what the router refused and resubscribe",
      action: { kind: "resubscribe", agent },
    },
    outage: {
      text: "Mend what the handler calls; onError gets its errors. The change is kept, and runs once a try succeeds",
    },
    waiting: { text: "It will run in its turn. See how many are waiting", view: "agent" },
    running: { text: "The handler has it now. Ask again shortly" },
    expired: thenReplay(`If such changes matter, loosen the subscription's "catchUp" or "expiresAt"`),
    dropped: thenReplay('Raise pacing.wakesMax, or set pacing.overBudget to "wait"'),
    handler_failed: redrive ?? {
      text: "Find the cause in the handler's own log, and mend it. Once its retries are spent it is a dead letter",
      view: "dead_letters",
    },
    dead_letter: redrive ?? { text: letterNotFound, view: "dead_letters" },
    replay_cancelled: { text: "Nothing, unless it should still be replayed: then start another replay" },
    done: thenReplay(
      "Nothing: the handler ran and returned. If it did the wrong thing, look at the agent's instructions and log",
    ),
  };
}
