import type { Replay } from "@drasi-agent-router/admin";
import { ConfigError } from "@drasi-agent-router/runtime";
import { print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type AgentFlags } from "./admin-client.ts";
import { exitCodes } from "./exit-codes.ts";
import { keyOf } from "./explain.ts";
import { command } from "./shell-command.ts";
import { identifiedAgent } from "./status.ts";
import { printTable } from "./table.ts";
import { ageText, readTime, timeText } from "./times.ts";

export interface ReplayFlags extends AgentFlags {
  readonly query: string;
  readonly since?: string;
  readonly until?: string;
  readonly where?: string;
  readonly key?: readonly string[];
  readonly gap?: number;
  readonly dryRun?: boolean;
}

export async function startReplay(flags: ReplayFlags): Promise<number> {
  if ((flags.since ?? flags.key ?? flags.gap) === undefined) {
    throw new ConfigError("Say what to replay: --since, such as --since 2h, or else --key or --gap.");
  }
  const { target, agent, now } = await identifiedAgent(flags);
  const answer = await target.api.replay({
    query_id: flags.query,
    since: readTime("--since", flags.since, now),
    until: readTime("--until", flags.until, now),
    where: flags.where,
    key: flags.key && keyOf(flags.key),
    gap: flags.gap,
    dry_run: flags.dryRun,
  });
  const { preview, replay } = answer;
  if (flags.json) printJson(answer);
  else if (preview) {
    const count = `${preview.is_count_partial ? "at least " : ""}${preview.count}`;
    print(`Dry run, nothing changed. Changes that ${agent} would be given again: ${count}.`);
  } else if (replay) {
    const run = (...words: string[]): string => command(["replay", ...words, "--agent-url", target.url]);
    print(`${replay.id} of ${replay.query_id} to ${agent} is ${replay.state}.`);
    print(`Watch it: ${run("list")}`);
    if (replay.state === "running") print(`Stop it: ${run("cancel", replay.id)}`);
  }
  for (const warning of (preview ?? replay)?.warnings ?? []) printNote(warning);
  return exitCodes.ok;
}

export async function listReplays(flags: AgentFlags): Promise<number> {
  const answer = await new AdminClient("agent", flags.agentUrl).api.replays();
  const { now, replays } = answer;
  if (flags.json) {
    printJson(answer);
    return exitCodes.ok;
  }
  printTable(
    replays,
    {
      ID: (each) => each.id,
      QUERY: (each) => each.query_id,
      STATE: (each) => (each.waiting_for ? `${each.state}, held up: ${each.waiting_for}` : each.state),
      AGE: (each) => ageText(each.started_at, now),
      SENT: (each) => each.count,
      WAITING: (each) => each.waiting,
      HANDLED: (each) => each.handled,
      DEAD: (each) => each.dead_letters,
      SPAN: spanText,
    },
    "No replay is running, or has ended in the last day.",
  );
  for (const { id, warnings } of replays) for (const warning of warnings) print(`${id}: ${warning}`);
  return exitCodes.ok;
}

export async function cancelReplay(id: string, flags: AgentFlags): Promise<number> {
  const answer = await new AdminClient("agent", flags.agentUrl).api.cancelReplay({ id });
  const { state, handled } = answer.replay;
  const outcome =
    state === "cancelled" ? "is cancelled, and only a wake that is running goes on" : `had ended: ${state}`;
  if (flags.json) printJson(answer);
  else print(`${id} ${outcome}. Changes handled: ${handled}.`);
  return exitCodes.ok;
}

function spanText({ since, until, gap, has_where, has_key }: Replay): string {
  if (gap !== null) return `gap ${gap}`;
  const span = `${since === null ? "the start" : timeText(since)} to ${timeText(until)}`;
  return [span, ...(has_key ? ["by key"] : []), ...(has_where ? ["by where"] : [])].join(", ");
}
