import { print, printJson } from "../terminal.ts";
import type { AgentFlags } from "./admin-client.ts";
import { exitCodes } from "./exit-codes.ts";
import { command } from "./shell-command.ts";
import { identifiedAgent } from "./status.ts";
import { printTable } from "./table.ts";

export async function setPaused(verb: "pause" | "resume", flags: AgentFlags): Promise<number> {
  const { target, agent } = await identifiedAgent(flags);
  const answer = await target.api[verb]();
  if (flags.json) printJson(answer);
  else
    print(
      answer.paused ? `${agent} is paused. Its changes wait in its journal until "resume".` : `${agent} is running.`,
    );
  return exitCodes.ok;
}

export async function resync(flags: AgentFlags & { readonly query: string }): Promise<number> {
  const { target, agent } = await identifiedAgent(flags);
  const answer = await target.api.resync({ query_id: flags.query });
  const status = command(["status", "--agent-url", target.url]);
  if (flags.json) printJson(answer);
  else print(`${agent} will be given each current row of ${answer.query_id}, as an insert. Watch it: ${status}`);
  return exitCodes.ok;
}

export async function resubscribe(flags: AgentFlags): Promise<number> {
  const { target } = await identifiedAgent(flags);
  const { results } = await target.api.resubscribe();
  if (flags.json) printJson({ results });
  else
    printTable(
      results,
      { QUERY: (each) => each.query_id, RESULT: (each) => each.result, DETAIL: (each) => each.detail },
      "It has no subscriptions.",
    );
  return results.every(({ result }) => result === "active") ? exitCodes.ok : exitCodes.failed;
}
