import {
  type AgentApi,
  type Client,
  type ConsoleApi,
  gapAdviceOf,
  remedyOf,
  type SettledLetter,
  type Settlement,
} from "@drasi-agent-router/admin";
import { CodedError, monotonicMs } from "@drasi-agent-router/runtime";
import type { Handlers } from "../http/handlers.ts";
import { actOn, agentClient, type ScreenParts } from "./screen-parts.ts";

type Names = "needsYou" | "decide" | "listLetters" | "showLetter" | "redriveLetters" | "discardLetters";
type Settling = ConsoleApi["redriveLetters"]["request"];
type LetterKeeper = Pick<Client<AgentApi>, Extract<Names, `${string}Letter${string}`>>;

const itemsMax = 50;
/** A request then gives back a cursor, well before a proxy would give up on it. */
const settleMsMax = 10_000;

export function needsYouHandlers(parts: ScreenParts): Handlers<Names> {
  return {
    async needsYou(_request, asker) {
      const { router, totals, approvals, letterGroups, gaps, unreachable, queriesById } =
        await parts.monitor.snapshot();
      const now = parts.clock.now();
      const open = approvals.filter(({ expires_at }) => expires_at > now).slice(0, itemsMax);
      if (asker.seesRows && open.length > 0) asker.noteRows();
      const faults = [{ agent: null, fault: router.fault }, ...unreachable.slice(0, itemsMax)];
      return {
        now,
        approvals: asker.seesRows ? open : open.map((each) => ({ ...each, action: null, note: null, change: null })),
        approval_count: totals.approvals,
        letter_groups: letterGroups.slice(0, itemsMax),
        letter_count: totals.dead_letters,
        gaps: gaps.slice(0, itemsMax).map((gap) => {
          const advice = gapAdviceOf(gap, {
            agent: gap.agent,
            hasHistory: Boolean(queriesById.get(gap.query_id)?.history),
          });
          return { ...gap, remedy: remedyOf(asker.seesRows ? advice : { ...advice, action: undefined }) };
        }),
        gap_count: totals.gaps,
        faults: faults.flatMap(({ agent, fault }) => (fault ? [{ agent, ...fault }] : [])),
      };
    },
    decide: ({ agent, by, ...decision }, { session }) =>
      actOn(parts, agent, (client) => client.decide({ ...decision, by: by || `console session ${session}` })),
    listLetters: async ({ limit, ...choice }) =>
      (await keeperOf(parts, choice)).listLetters({ ...filterOf(choice), limit }),
    showLetter: async ({ id, ...choice }) => (await keeperOf(parts, choice)).showLetter({ id }),
    redriveLetters: (request) => settle(parts, "redriveLetters", request),
    discardLetters: (request) => settle(parts, "discardLetters", request),
  };
}

async function keeperOf(parts: ScreenParts, { keeper, agent }: Settling): Promise<LetterKeeper> {
  if (keeper === "router") return parts.router;
  if (agent) return agentClient(parts, agent);
  throw new CodedError("invalid_arguments", "agent: is needed for an agent's dead letters.");
}

/** Null chooses the letters that have no agent or no query. Leaving the filter out would choose other groups too. */
function filterOf({ agent, query_id, reason, until, after }: Settling): AgentApi["listLetters"]["request"] {
  const lacks = agent === null ? (query_id === null ? "both" : "agent") : query_id === null ? "query" : undefined;
  return { agent: agent ?? undefined, query_id: query_id ?? undefined, lacks, reason, until, after };
}

async function settle(
  parts: ScreenParts,
  verb: "redriveLetters" | "discardLetters",
  request: Settling,
): Promise<Settlement> {
  const { ids, dry_run, agent } = request;
  const keeper = await keeperOf(parts, request);
  // Letters made from now on are left out, or a redrive would chase those that fail again.
  const filter = { ...filterOf(request), until: request.until ?? parts.clock.now(), ids, dry_run };
  const endMs = monotonicMs(parts.clock) + settleMsMax;
  const results: Pick<SettledLetter, "result" | "detail">[] = [];
  let next = request.after ?? null;
  try {
    do {
      const page = await keeper[verb]({ ...filter, after: next ?? undefined });
      results.push(...page.results.map(({ result, detail }) => ({ result, detail })));
      // What failed for one letter would fail for the rest, which stay.
      next = page.results.at(-1)?.result === "failed" ? null : page.next;
    } while (next !== null && monotonicMs(parts.clock) < endMs);
  } finally {
    if (!dry_run) await parts.monitor.refresh(agent);
  }
  const kept = results.filter(({ result }) => result !== "redriven" && result !== "discarded");
  const kinds = [...new Map(kept.map((each) => [each.result, each])).values()];
  return {
    count: results.length - kept.length,
    kept: kinds.map((kind) => ({ ...kind, count: kept.filter(({ result }) => result === kind.result).length })),
    next,
  };
}
