import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type TargetFlags } from "./admin-client.ts";
import { fullName } from "./agent-names.ts";
import { letterIdOf } from "./dead-letters.ts";
import { CommandError, exitCodes } from "./exit-codes.ts";
import { gapSchema, gapText } from "./gaps.ts";
import { nextStep } from "./next-step.ts";
import { greet } from "./status.ts";
import { printTable } from "./table.ts";
import { timeText } from "./times.ts";

export interface ExplainFlags extends TargetFlags {
  readonly query: string;
  readonly key: readonly string[];
  readonly agent?: string;
}

const fate = z.object({ reason: z.string(), detail: z.string().nullish() });
const sharedAnswer = fate.extend({
  changes: z.array(fate.extend({ at: z.number(), event_id: z.string() })),
  unknown_before: z.number(),
});
const agentAnswer = sharedAnswer.extend({ gaps: z.array(gapSchema).default([]) });
const routerAnswer = sharedAnswer.extend({
  query_error: z.object({ code: z.string(), message: z.string(), since: z.number() }).optional(),
  is_replica: z.boolean(),
  is_retired: z.boolean(),
  operations_now: z.array(z.string()),
});
type AgentAnswer = z.infer<typeof agentAnswer>;
type RouterAnswer = z.infer<typeof routerAnswer>;
type Stage = "router" | "broker" | "agent";
type Step = AgentAnswer["changes"][number] & { readonly stage: Stage };

const agentNeeded =
  "explain follows a change to one agent. Name it with --agent, --agent-url or both. If nobody at all heard, " +
  'any agent will do: take one from "status", or write --agent any/any/any.';

/** If one side cannot answer, what the other knows is still shown, and the command then fails with the cause. */
export async function explain(flags: ExplainFlags): Promise<number> {
  const question = { query_id: flags.query, key: keyOf(flags.key) };
  const router = new AdminClient("router", flags.url);
  const handler = flags.agentUrl === undefined ? undefined : new AdminClient("agent", flags.agentUrl);
  const faults: CommandError[] = [];
  const keepFault = (error: unknown): undefined => {
    if (!(error instanceof CommandError)) throw error;
    faults.push(error);
    return undefined;
  };

  const greeted = await (handler && greet(handler, flags.agent).catch(keepFault));
  const agent = greeted?.agent ?? (flags.agent === undefined ? undefined : await fullName(router, flags.agent));
  if (agent === undefined) throw faults[0] ?? new ConfigError(agentNeeded);
  const atRouter = await router.post("/admin/explain", routerAnswer, { ...question, agent }).catch(keepFault);
  const event_ids = atRouter?.changes.length ? atRouter.changes.map((change) => change.event_id) : undefined;
  const atAgent = await (greeted &&
    handler?.post("/admin/explain", agentAnswer, { ...question, event_ids }).catch(keepFault));

  const changes = join(atRouter, atAgent);
  const last = decisiveOf(changes);
  const verdict = last ?? (atRouter && { ...atRouter, stage: "router" as const });
  if (!verdict) throw faults[0];
  const { stage, reason, detail } = verdict;
  const keeper = stage === "agent" ? handler : router;
  const letterId =
    last && keeper && (reason === "dead_letter" || reason === "handler_failed")
      ? await letterIdOf(keeper, { eventId: last.event_id, agent, query_id: flags.query })
      : undefined;
  const gaps = atAgent?.gaps ?? [];
  const next = nextStep({
    hasGap: gaps.length > 0,
    letterId,
    ...flags,
    agentUrl: atAgent && flags.agentUrl,
    stage,
    reason,
    agent,
    isRetired: atRouter?.is_retired,
    operationsNow: atRouter?.operations_now,
  });
  const unknown_before = { router: atRouter?.unknown_before, agent: atAgent?.unknown_before };
  const query_error = atRouter?.query_error;
  if (flags.json) {
    printJson({
      query_id: flags.query,
      agent,
      stage,
      reason,
      detail,
      next,
      changes,
      unknown_before,
      query_error,
      gaps,
    });
  } else {
    if (query_error)
      print(`Query:  failing since ${timeText(query_error.since)}, so no new change is seen. ${query_error.message}`);
    print(`Agent:  ${agent}`);
    print(`Stage:  ${stage}`);
    print(`Reason: ${reason}. ${detail ?? ""}`);
    print(`Next:   ${next}`);
    for (const gap of gaps) print(`Gap:    ${gapText(gap)}`);
    print("");
    printSteps(changes, unknown_before);
  }
  if (atRouter?.is_replica) printNote("One replica answered, and it knows only the events that it routed. Ask each.");
  if (faults[0]) throw faults[0];
  const isHandled = changes.some((step) => step.event_id === last?.event_id && step.reason === "done");
  const isAsMeant = reason === "stale" || reason === "waits_only";
  return isHandled || isAsMeant || (reason === "published" && !handler) ? exitCodes.ok : exitCodes.trouble;
}

/** Each change at the furthest stage that it is known to have reached, oldest first. */
function join(router: RouterAnswer | undefined, agent: AgentAnswer | undefined): Step[] {
  const atAgent = (agent?.changes ?? []).map((change): Step => ({ ...change, stage: "agent" }));
  const routed = router?.changes ?? [];
  const joined = routed.flatMap((change, index): Step[] => {
    const isSame = ({ event_id }: { event_id: string }): boolean => event_id === change.event_id;
    const later = routed.findLastIndex(isSame) === index ? atAgent.filter(isSame) : [];
    if (later.length > 0) return later;
    return [{ ...change, stage: change.reason === "published" ? "broker" : "router" }];
  });
  // What only the agent knows is from before the router's record, unless it is a current row or another replica routed it.
  const own = atAgent.filter((step) => !joined.includes(step));
  const isLater = ({ at }: Step): boolean => at > (joined.at(-1)?.at ?? Number.POSITIVE_INFINITY);
  const steps = [...own.filter((step) => !isLater(step)), ...joined, ...own.filter(isLater)];
  return router?.is_replica ? steps.sort((a, b) => a.at - b.at) : steps;
}

/** What is still open, or else the latest that the agent did not hear only to follow its row. */
function decisiveOf(steps: readonly Step[]): Step | undefined {
  return (
    steps.findLast(({ reason }) => reason === "open_approval" || reason === "open_wait") ??
    steps.findLast(({ reason }) => reason !== "followed") ??
    steps.at(-1)
  );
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
