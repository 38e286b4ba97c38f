import type { Advice, RemedyAction } from "@drasi-agent-router/admin";
import { command } from "./shell-command.ts";

export interface Addresses {
  readonly url: string;
  readonly agentUrl?: string | undefined;
}

/** What some advice is about. */
export interface Subject extends Addresses {
  readonly agent: string;
  readonly query: string;
  /** The side whose dead letters are meant. */
  readonly keeper: "router" | "agent";
}

/** Words advice for a terminal. If a command does it, or shows more, that comes last. */
export function nextStep({ text, action, view }: Advice, subject: Subject): string {
  if (action?.letter_id !== undefined) {
    const show = command(["dead-letters", "show", action.letter_id, ...flagsFor(subject.keeper, subject)]);
    return `Read why (${show}). ${text}: ${commandFor(action, subject)}`;
  }
  const next = action ? commandFor(action, subject) : view && command(viewWords(view, subject));
  return next ? `${text}: ${next}` : `${text}.`;
}

function flagsFor(side: Subject["keeper"], { url, agentUrl = "URL" }: Addresses): string[] {
  return side === "router" ? ["--url", url] : ["--agent-url", agentUrl];
}

export function commandFor(action: RemedyAction, addresses: Addresses): string {
  const {
    kind,
    agent,
    query_id: query = "",
    keeper = "agent",
    letter_id: letterId = "",
    key = {},
    since,
    gap,
  } = action;
  const ofAgent = flagsFor("agent", addresses);
  switch (kind) {
    case "resume":
    case "resubscribe":
      return command([kind, ...ofAgent]);
    case "allow":
      return command([kind, agent, ...flagsFor("router", addresses)]);
    case "resync":
      return command([kind, "--query", query, ...ofAgent]);
    case "redrive":
      return command(["dead-letters", kind, letterId, ...flagsFor(keeper, addresses)]);
    case "replay": {
      const cells = Object.entries(key).flatMap(([column, value]) => ["--key", `${column}=${value}`]);
      const span = gap === undefined ? ["--since", new Date(since ?? 0).toISOString()] : ["--gap", String(gap)];
      return command([kind, "--query", query, ...cells, ...span, ...ofAgent]);
    }
  }
}

function viewWords(view: NonNullable<Advice["view"]>, subject: Subject): string[] {
  const { agent, query, keeper } = subject;
  const [ofRouter, ofAgent] = [flagsFor("router", subject), flagsFor("agent", subject)];
  const words: Record<typeof view, string[]> = {
    inbox: ["status", "--agent", agent, ...ofRouter],
    agent: ["status", ...ofRouter, ...ofAgent],
    filters: ["status", ...ofRouter, ...ofAgent],
    approvals: ["approvals", "list", ...ofAgent],
    refused_events: ["dead-letters", "list", "--query", query, ...ofRouter],
    dead_letters:
      keeper === "router"
        ? ["dead-letters", "list", "--agent", agent, "--query", query, ...ofRouter]
        : ["dead-letters", "list", "--query", query, ...ofAgent],
  };
  return words[view];
}
