import { CallError, type Imported, type RemedyAction } from "@drasi-agent-router/admin";
import { CodedError } from "@drasi-agent-router/runtime";
import type { Handlers } from "../http/handlers.ts";
import { actOn, agentClient, type ScreenParts } from "./screen-parts.ts";

export function remedyHandlers(parts: ScreenParts): Handlers<"applyRemedy"> {
  return { applyRemedy: async (action) => ({ message: await apply(action, parts) }) };
}

/** Resolves with a sentence on what was done. */
async function apply(action: RemedyAction, parts: ScreenParts): Promise<string> {
  const { kind, agent, key, since, gap } = action;
  switch (kind) {
    case "resume":
      await actOn(parts, agent, (client) => client.resume());
      return "The agent is no longer paused.";
    case "resubscribe":
      return renewalText((await actOn(parts, agent, (client) => client.resubscribe())).results);
    case "allow":
      await parts.router.allow({ agent }).finally(() => parts.monitor.refresh(agent));
      return "The agent may subscribe again.";
    case "resync":
      await actOn(parts, agent, (client) => client.resync({ query_id: required(action, "query_id") }));
      return "The agent will be given each current row, as an insert.";
    case "replay":
      await actOn(parts, agent, (client) => client.replay({ query_id: required(action, "query_id"), key, since, gap }));
      return "The replay has begun.";
    case "redrive":
      return redrive(action, parts);
  }
}

async function redrive(action: RemedyAction, parts: ScreenParts): Promise<string> {
  const ids = [required(action, "letter_id")];
  const keeper = required(action, "keeper") === "router" ? parts.router : await agentClient(parts, action.agent);
  const [letter] = (await keeper.redriveLetters({ ids }).finally(() => parts.monitor.refresh(action.agent))).results;
  if (!letter) throw new CallError(404, { code: "not_found", message: "The dead letter is no longer there." });
  if (letter.result === "redriven") return "The change was sent again.";
  throw new CallError(409, { code: letter.result, message: letter.detail ?? "It could not be redriven." });
}

function renewalText(results: readonly Imported[]): string {
  const left = results.find(({ result }) => result !== "active");
  if (left) throw new CallError(409, { code: left.result, message: `${left.query_id}: ${left.detail ?? left.result}` });
  return results.length === 0 ? "The agent has no subscriptions to ask for." : "The router has the agent's rules.";
}

function required<Name extends keyof RemedyAction>(action: RemedyAction, name: Name): NonNullable<RemedyAction[Name]> {
  const value = action[name];
  if (value === undefined) throw new CodedError("invalid_arguments", `${name}: is needed to ${action.kind}.`);
  return value as NonNullable<RemedyAction[Name]>;
}
