import { createInterface } from "node:readline";
import type { Approval } from "@drasi-agent-router/admin";
import { print, printJson, printNote, withNothingHidden } from "../terminal.ts";
import { type AgentClient, type AgentFlags } from "./admin-client.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { command } from "./shell-command.ts";
import { identifiedAgent } from "./status.ts";
import { timeText } from "./times.ts";

export interface DecisionFlags extends AgentFlags {
  readonly by?: string;
  readonly yes?: boolean;
}

export async function listApprovals(flags: AgentFlags & { readonly limit: number }): Promise<number> {
  const { target } = await identifiedAgent(flags);
  const answer = await target.api.approvals({ limit: flags.limit });
  if (flags.json) printJson({ ...answer, approvals: answer.approvals.map(revealed) });
  else if (answer.approvals.length === 0) print("No approval is open.");
  else for (const approval of answer.approvals) for (const line of [...linesOf(approval), ""]) print(line);
  if (answer.has_more) printNote("There are more. Raise --limit, or decide these first.");
  return exitCodes.ok;
}

/** An ID names one exact action, so what is shown here is what the agent will be told to do. */
export async function decide(verb: "approve" | "reject", id: string, flags: DecisionFlags): Promise<number> {
  const { target } = await identifiedAgent(flags);
  const approval = await openApproval(target, id);
  for (const line of linesOf(approval)) (flags.json ? printNote : print)(line);
  if (verb === "approve" && !flags.yes) await confirm();
  const decision = { id: approval.id, approved: verb === "approve", by: flags.by };
  const answer = await target.api.decide(decision);
  if (flags.json) printJson(answer);
  else print(`${verb === "approve" ? "Approved" : "Rejected"}. The agent will be told in its turn.`);
  return exitCodes.ok;
}

async function openApproval(target: AgentClient, id: string): Promise<Approval> {
  const [approval] = (await target.api.approvals({ id })).approvals;
  if (approval?.id === id) return approval;
  const list = command(["approvals", "list", "--agent-url", target.url]);
  throw new CommandError(
    "bad_config",
    `No such approval is open. It may have been decided or timed out, or its row may have changed. See: ${list}`,
  );
}

async function confirm(): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new CommandError("bad_config", "Nothing was approved. Read the action, then run this again with --yes.");
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.once("close", () => resolve("")).question("Approve this action? [y/N] ", resolve);
  });
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new CommandError("failed", "Nothing was approved.");
}

function revealed(approval: Approval): Approval {
  const { action, note, change } = approval;
  return {
    ...approval,
    action: withNothingHidden(action),
    note: note && withNothingHidden(note),
    change: change && withNothingHidden(change),
  };
}

/** The action comes last, so that a long row cannot push it off the screen. */
function linesOf(approval: Approval): string[] {
  const { id, query_id, action, note, change, asked_at, expires_at } = revealed(approval);
  const fields = {
    ID: id,
    QUERY: query_id,
    ASKED: timeText(asked_at),
    EXPIRES: timeText(expires_at),
    CHANGE: change ?? "(too long to keep)",
    NOTE: note ?? "-",
    ACTION: action,
  };
  return Object.entries(fields).map(([name, value]) => `${name.padEnd(9)}${value}`);
}
