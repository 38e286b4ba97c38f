import { adviceForAll, diagnose, eventIdsOf, type RowKey, type SqlError, type Step } from "@drasi-agent-router/admin";
import { ConfigError } from "@drasi-agent-router/runtime";
import { print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type TargetFlags } from "./admin-client.ts";
import { fullName } from "./agent-names.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { gapText } from "./gaps.ts";
import { nextStep } from "./next-step.ts";
import { identify } from "./status.ts";
import { printTable } from "./table.ts";
import { timeText } from "./times.ts";

export interface ExplainFlags extends TargetFlags {
  readonly query: string;
  readonly key: readonly string[];
  readonly agent?: string;
}

export function explain(flags: ExplainFlags): Promise<number> {
  const key = keyOf(flags.key);
  return flags.agent === undefined && flags.agentUrl === undefined
    ? explainForAll(flags, key)
    : explainForOne(flags, key);
}

/** What the router did for each agent. Only an agent itself knows what came next. */
async function explainForAll(flags: ExplainFlags, key: RowKey): Promise<number> {
  const { query, url } = flags;
  const answer = await new AdminClient("router", url).api.explainForAll({ query_id: query, key });
  const { reason, detail, agents, agent_count: count } = answer;
  const next = nextStep(adviceForAll(reason), { url, query, agent: "", keeper: "router" });
  if (flags.json) printJson({ ...answer, next });
  else {
    printQueryError(answer.query_error);
    print(`Reason: ${reason}. ${detail}`);
    print(`Next:   ${next}`);
    print("");
    printTable(
      agents,
      { AGENT: (each) => each.agent, REASON: (each) => each.reason, DETAIL: (each) => each.detail },
      "No agent has a rule for this query.",
    );
    print(`At the router: unknown before ${timeText(answer.unknown_before)}.`);
  }
  if (count > agents.length) printNote(`These are ${agents.length} of ${count} agents. Give --agent for any other.`);
  noteReplica(answer);
  const isSent = reason === "published" && agents.every((each) => !undelivered.has(each.reason));
  return isSent ? exitCodes.ok : exitCodes.trouble;
}

const undelivered = new Set(["in_outbox", "dead_letter"]);

/** If one side cannot answer, what the other knows is still shown, and the command then fails with the cause. */
async function explainForOne(flags: ExplainFlags, key: RowKey): Promise<number> {
  const { query: query_id, url } = flags;
  const router = new AdminClient("router", url);
  const handler = flags.agentUrl === undefined ? undefined : new AdminClient("agent", flags.agentUrl);
  const faults: CommandError[] = [];
  const keepFault = (error: unknown): undefined => {
    if (!(error instanceof CommandError)) throw error;
    faults.push(error);
    return undefined;
  };

  const identified = await (handler && identify(handler, flags.agent).catch(keepFault));
  const agent = identified?.agent ?? (flags.agent === undefined ? undefined : await fullName(router, flags.agent));
  if (agent === undefined) throw faults[0];
  const atRouter = await router.api.explain({ query_id, key, agent }).catch(keepFault);
  const atAgent = await (identified &&
    handler?.api.explain({ query_id, key, event_ids: eventIdsOf(atRouter) }).catch(keepFault));

  const keepers = { router: router.api, agent: handler?.api };
  const { steps, decisive, verdict, advice } = await diagnose({
    agent,
    queryId: query_id,
    key,
    atRouter,
    atAgent,
    keepers,
  });
  if (!verdict || !advice) throw faults[0];
  const { stage, reason, detail } = verdict;
  const next = nextStep(advice, { ...flags, agent, keeper: stage === "agent" ? "agent" : "router" });
  const unknown_before = { router: atRouter?.unknown_before, agent: atAgent?.unknown_before };
  const [query_error, gaps] = [atRouter?.query_error, atAgent?.gaps ?? []];
  if (flags.json) {
    printJson({ query_id, agent, stage, reason, detail, next, changes: steps, unknown_before, query_error, gaps });
  } else {
    printQueryError(query_error);
    print(`Agent:  ${agent}`);
    print(`Stage:  ${stage}`);
    print(`Reason: ${reason}. ${detail}`);
    print(`Next:   ${next}`);
    for (const gap of gaps) print(`Gap:    ${gapText(gap)}`);
    print("");
    printSteps(steps, unknown_before);
  }
  if (atRouter) noteReplica(atRouter);
  if (faults[0]) throw faults[0];
  const isHandled = steps.some((step) => step.event_id === decisive?.event_id && step.reason === "done");
  const isAsMeant = reason === "stale" || reason === "waits_only";
  return isHandled || isAsMeant || (reason === "published" && !handler) ? exitCodes.ok : exitCodes.trouble;
}

/** A history is the same at every replica. */
function noteReplica({ is_replica, has_history }: { is_replica: boolean; has_history: boolean }): void {
  if (is_replica && !has_history)
    printNote("One replica answered, and it knows only the events that it routed. Ask each.");
}

function printQueryError(error: SqlError | undefined): void {
  if (error) print(`Query:  failing since ${timeText(error.since)}, so no new change is seen. ${error.message}`);
}

function printSteps(steps: readonly Step[], unknownBefore: Record<string, number | undefined>): void {
  printTable(steps, {
    TIME: (step) => timeText(step.at),
    EVENT: (step) => step.event_id,
    STAGE: (step) => step.stage,
    REASON: (step) => step.reason,
    DETAIL: (step) => step.detail,
  });
  for (const [side, at] of Object.entries(unknownBefore)) {
    if (at !== undefined) print(`At the ${side}: unknown before ${timeText(at)}.`);
  }
}

export function keyOf(pairs: readonly string[]): Record<string, string> {
  const cells = pairs.map((pair): [string, string] => {
    const [column = "", ...value] = pair.split("=");
    if (column.trim() !== "" && value.length > 0) return [column.trim(), value.join("=")];
    throw new ConfigError('--key must be column=value, such as parcelId=104. "queries" lists the key columns.');
  });
  if (new Map(cells).size < cells.length)
    throw new ConfigError("--key names a column twice. Ask of one row at a time.");
  return Object.fromEntries(cells);
}
