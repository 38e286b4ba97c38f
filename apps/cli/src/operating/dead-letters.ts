import type { LetterPage, LetterSummary, RouterApi, SettledLetter } from "@drasi-agent-router/admin";
import { ConfigError } from "@drasi-agent-router/runtime";
import { print, printJson, printNote } from "../terminal.ts";
import { type Target, type TargetFlags, targetOf } from "./admin-client.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { identify } from "./status.ts";
import { printOutcome, printProgress, printTable, tally } from "./table.ts";
import { readTime, timeText } from "./times.ts";

export interface LetterFlags extends TargetFlags {
  readonly agent?: string;
  readonly query?: string;
  readonly reason?: string;
  readonly since?: string;
  readonly until?: string;
  readonly limit?: number;
  readonly all?: boolean;
  readonly dryRun?: boolean;
  readonly perSecond?: number;
}

const pageSize = 1_000;
const columns = {
  ID: (letter: LetterSummary) => letter.id,
  TIME: (letter: LetterSummary) => timeText(letter.at),
  AGENT: (letter: LetterSummary) => letter.agent ?? "(packed event)",
  QUERY: (letter: LetterSummary) => letter.query_id,
  REASON: (letter: LetterSummary) => letter.reason,
};

const adviceByResult = new Map([
  ["failed", "Stopped at the first failure, and the rest are kept. Mend its cause, or pass it over with a filter."],
  ["incarnation_ended", "Those whose subscription has ended can reach no one. They stay until you discard them."],
  ["not_redrivable", "Those that cannot be redriven stay until you mend the cause or discard them."],
]);

const otherSide = {
  router: "Each agent keeps its own dead letters, such as failed wakes. For those, give --agent-url.",
  agent: "The router keeps its own dead letters, of what never reached the agent. For those, leave off --agent-url.",
};

export async function listLetters(flags: LetterFlags): Promise<number> {
  const { limit = Number.POSITIVE_INFINITY } = flags;
  const target = targetOf(flags);
  const filter = await filterOf(target, flags);
  const letters: LetterSummary[] = [];
  let next: string | null = null;
  do {
    if (next !== null) printProgress("Read", letters.length);
    const place = { after: next ?? undefined, limit: Math.min(pageSize, limit - letters.length) };
    const page: LetterPage = await target.api.listLetters({ ...filter, ...place });
    letters.push(...page.dead_letters);
    next = page.next;
  } while (next !== null && letters.length < limit);
  if (flags.json) printJson({ dead_letters: letters, next });
  else
    printTable(
      letters,
      { ...columns, DETAIL: (letter) => letter.detail ?? (letter.reason === "gave_up" ? "see show" : undefined) },
      `The ${target.side} has no dead letter that matches.`,
    );
  if (next !== null) printNote("There are more. Raise --limit, or add a filter.");
  printNote(otherSide[target.side]);
  return exitCodes.ok;
}

export async function showLetter(id: string, flags: TargetFlags): Promise<number> {
  const target = targetOf(flags);
  await identify(target, undefined);
  const letter = await target.api.showLetter({ id }).catch((error: CommandError) => {
    throw error.code === "bad_config"
      ? new CommandError(error.code, `${error.message} ${otherSide[target.side]}`)
      : error;
  });
  if (flags.json) printJson(letter);
  else {
    const cells = Object.entries(columns).map(([name, cell]) => [name, cell(letter)] as const);
    for (const [name, value] of [...cells, ["EVENT", letter.event_id], ["DETAIL", letter.detail]] as const) {
      print(`${name.padEnd(8)}${value ?? "-"}`);
    }
    print("");
    print(letter.original || "(The message was too large to keep.)");
  }
  return exitCodes.ok;
}

export async function settleLetters(verb: "redrive" | "discard", ids: string[], flags: LetterFlags): Promise<number> {
  const { dryRun = false, perSecond } = flags;
  // An agent's letters are all its own, so there --agent narrows nothing.
  const filters = [
    flags.agentUrl === undefined ? flags.agent : undefined,
    flags.query,
    flags.reason,
    flags.since,
    flags.until,
  ];
  if (ids.length === 0 && filters.every((each) => each === undefined) && !flags.all && !dryRun) {
    throw new ConfigError(`This would ${verb} every dead letter. Give IDs or a filter, or say so with --all.`);
  }
  const target = targetOf(flags);
  const request = {
    ...(await filterOf(target, flags)),
    ids: ids.length > 0 ? ids : undefined,
    dry_run: dryRun,
    per_second: perSecond,
  };
  const isDone = ({ result }: SettledLetter): boolean => result === "redriven" || result === "discarded";
  const results: SettledLetter[] = [];
  try {
    let after: string | undefined;
    do {
      if (after !== undefined) printProgress(dryRun ? "Checked" : "Went through", results.length);
      const page = await target.api[`${verb}Letters`]({ ...request, after });
      results.push(...page.results);
      after = page.next ?? undefined;
    } while (after !== undefined && results.at(-1)?.result !== "failed");
  } finally {
    if (flags.json) printJson({ dry_run: dryRun, results });
    else if (results.length > 0) {
      const shown = dryRun ? results : results.filter((each) => !isDone(each));
      printTable(shown, { ...columns, RESULT: (each) => each.result, DETAIL: (each) => each.detail });
      printOutcome(tally(results), dryRun);
    }
  }
  for (const [result, advice] of adviceByResult) if (results.some((each) => each.result === result)) printNote(advice);
  const reached = new Set(results.map(({ id }) => id));
  const missed = ids.filter((id) => !reached.has(id.trim().toLowerCase()));
  if (results.length === 0) printNote(`The ${target.side} has no dead letter that matches.`);
  else if (missed.length > 0) printNote(`Not found, or not reached: ${missed.join(", ")}.`);
  if (results.length === 0 || missed.length > 0) printNote(otherSide[target.side]);
  return missed.length === 0 && results.every(isDone) ? exitCodes.ok : exitCodes.failed;
}

async function filterOf(target: Target, flags: LetterFlags): Promise<RouterApi["listLetters"]["request"]> {
  const { now, agent } = await identify(target, flags.agent);
  // Letters made from now on are left out, or a redrive would chase those that fail again.
  const until = Math.min(now, readTime("--until", flags.until, now) ?? now);
  const since = readTime("--since", flags.since, now);
  if (since !== undefined && since > until) throw new ConfigError("--since must be in the past, and before --until.");
  return { agent, query_id: flags.query, reason: flags.reason, since, until };
}
