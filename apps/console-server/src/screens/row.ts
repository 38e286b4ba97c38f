import {
  type AgentExplanation,
  type AgentStory,
  adviceForAll,
  CallError,
  type ConsoleApi,
  diagnose,
  eventIdsOf,
  type Fault,
  meaningOf,
  type RouterApi,
  type RouterExplanation,
  remedyOf,
  type SourceChange,
  type Story,
  type Verdict,
} from "@drasi-agent-router/admin";
import { rowEventId } from "@drasi-agent-router/contracts";
import type { Handlers } from "../http/handlers.ts";
import { faultOf } from "../peers/fault.ts";
import type { Snapshot } from "../watch/snapshot.ts";
import { latestChanges } from "./query.ts";
import { pageOf, queryIn, type ScreenParts } from "./screen-parts.ts";

type Question = ConsoleApi["story"]["request"];
type RouterAnswer = RouterApi["explainForAll"]["answer"];

/** What the router says, and of which agents. */
interface RouterSide {
  readonly names: readonly string[];
  readonly agentCount: number;
  readonly answer: RouterAnswer | undefined;
  readonly fault: Fault | undefined;
}

const agentsPerPage = 5;
const changesMax = 20;
const explainMsMax = 10_000;

export function rowHandlers(parts: ScreenParts): Handlers<"story"> {
  return {
    async story(question, asker) {
      const snapshot = await parts.monitor.snapshot();
      const { query_id } = question;
      const showsRows = asker.seesRows && !snapshot.router.fault;
      const keepsHistory = Boolean(snapshot.queriesById.get(query_id)?.history);
      const [{ names, agentCount, answer, fault }, current, kept] = await Promise.all([
        askRouter(question, snapshot, parts),
        showsRows ? currentRowOf(question, parts) : undefined,
        showsRows && keepsHistory ? keptChangesOf(question, parts) : [],
      ]);
      if (current !== undefined || kept.length > 0) asker.noteRows();
      const agents = await Promise.all(
        names.map((agent) => {
          const atRouter = answer?.agents.find((each) => each.agent === agent);
          return agentStoryOf({ ...question, agent, atRouter, mayAct: asker.seesRows }, snapshot, parts);
        }),
      );
      return {
        query_id,
        is_in_result: current === undefined ? null : current !== null,
        current: current ?? null,
        has_history: answer?.has_history ?? keepsHistory,
        changes: sourceChangesOf(answer, kept),
        unknown_before: answer?.unknown_before ?? null,
        query_error: answer?.query_error ?? null,
        router_fault: fault ?? null,
        verdict: answer && agentCount === 0 ? verdictForNobody(answer) : null,
        agents,
        agent_count: agentCount,
      };
    },
  };
}

/** With the router down, the agents that say they listen are asked all the same. */
async function askRouter(question: Question, snapshot: Snapshot, { router, clock }: ScreenParts): Promise<RouterSide> {
  const { query_id, key, agent, offset, limit = agentsPerPage } = question;
  let { fault } = snapshot.router;
  try {
    if (!fault) {
      const chosen =
        agent === undefined ? await listenersOf(question, snapshot, router) : { names: [agent], agentCount: 1 };
      return { ...chosen, answer: await router.explainForAll({ query_id, key, agents: chosen.names }), fault };
    }
  } catch (error) {
    if (error instanceof CallError && error.status < 500 && error.code !== "unreachable") throw error;
    fault = faultOf(error, clock.now());
  }
  const listening = [...snapshot.agentsByName].filter(([, { watch }]) => watch?.reading?.queryIds.includes(query_id));
  const names = agent === undefined ? listening.map(([name]) => name).sort() : [agent];
  return { names: pageOf(names, { offset, limit }), agentCount: names.length, answer: undefined, fault };
}

/** An agent whose rule is gone is the likeliest to have missed the row, so those come first. */
async function listenersOf(
  { query_id, offset = 0, limit = agentsPerPage }: Question,
  snapshot: Snapshot,
  router: ScreenParts["router"],
): Promise<Pick<RouterSide, "names" | "agentCount">> {
  queryIn(snapshot, query_id);
  const cutOff = snapshot.cutOff.filter(({ watch, inbox }) => {
    const hasNoRule = !inbox || (inbox.rules === inbox.query_ids.length && !inbox.query_ids.includes(query_id));
    return hasNoRule && watch?.reading?.queryIds.includes(query_id);
  });
  const first = pageOf(cutOff, { offset, limit }).map(({ summary }) => summary.agent);
  const { listeners, listener_count } = await router.listeners({
    query_id,
    offset: Math.max(0, offset - cutOff.length),
    limit,
  });
  const names = [...new Set([...first, ...listeners.map(({ agent }) => agent)])].slice(0, limit);
  return { names, agentCount: cutOff.length + listener_count };
}

/** Null if the row is not in the result, and nothing if that cannot be known. */
function currentRowOf({ query_id, key }: Question, { router }: ScreenParts): Promise<string | null | undefined> {
  return router.rows({ query_id, key }).then(
    ({ rows }) => rows[0] ?? null,
    () => undefined,
  );
}

async function keptChangesOf({ query_id, key }: Question, { router }: ScreenParts): Promise<SourceChange[]> {
  const page = await latestChanges(router, { query_id, key, limit: changesMax }).catch(() => undefined);
  return (page?.changes ?? []).toReversed().map(({ at, sequence, op, position, before, after }) => {
    return { at, event_id: rowEventId(query_id, BigInt(sequence), op, position), op, before, after };
  });
}

/** A change that the router took more than once is shown once. */
function sourceChangesOf(answer: RouterAnswer | undefined, kept: readonly SourceChange[]): Story["changes"] {
  const routed = (answer?.changes ?? []).map(({ at, event_id, op }): SourceChange => ({ at, event_id, op }));
  const byId = new Map([...routed, ...kept].map((change) => [change.event_id, change]));
  return [...byId.values()].sort((a, b) => a.at - b.at).slice(-changesMax);
}

function verdictForNobody({ reason, detail }: RouterAnswer): Verdict {
  const remedy = remedyOf(adviceForAll(reason === "never_received" ? reason : "no_rule"));
  return { stage: "router", reason, detail, ...meaningOf("router", reason), remedy };
}

interface AgentQuestion extends Question {
  readonly agent: string;
  readonly atRouter: RouterExplanation | undefined;
  readonly mayAct: boolean;
}

async function agentStoryOf(question: AgentQuestion, snapshot: Snapshot, parts: ScreenParts): Promise<AgentStory> {
  const { agent, query_id, key, atRouter, mayAct } = question;
  const watch = snapshot.agentsByName.get(agent)?.watch;
  let fault = watch?.fault;
  let atAgent: AgentExplanation | undefined;
  try {
    const asked = { query_id, key, event_ids: eventIdsOf(atRouter) ?? [] };
    if (!fault) atAgent = await watch?.client.explain(asked, { signal: AbortSignal.timeout(explainMsMax) });
  } catch (error) {
    fault = faultOf(error, parts.clock.now());
  }
  const keepers = { router: parts.router, agent: watch?.client };
  const { steps, verdict, advice } = await diagnose({
    agent,
    queryId: query_id,
    key,
    atRouter,
    atAgent,
    keepers,
    focus: "asked_for",
  });
  const remedy = advice && remedyOf(mayAct ? advice : { ...advice, action: undefined });
  return {
    agent,
    verdict: verdict && remedy ? { ...verdict, ...meaningOf(verdict.stage, verdict.reason), remedy } : null,
    steps: steps.map(({ at, event_id, stage, reason, detail, is_replay }) => {
      return { at, event_id, stage, reason, title: meaningOf(stage, reason).title, detail, is_replay };
    }),
    gaps: atAgent?.gaps ?? [],
    fault: fault ?? null,
  };
}
