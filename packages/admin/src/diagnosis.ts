import type { Client } from "./client.ts";
import type { AgentApi, AgentExplanation, RouterExplanation, RowKey } from "./generated/types.ts";
import { type Advice, adviceOf } from "./remedies.ts";
import { type Focus, type JoinedStory, joinStories } from "./story.ts";

type LetterLister = Pick<Client<AgentApi>, "listLetters">;

export interface DiagnosisInput {
  readonly agent: string;
  readonly queryId: string;
  readonly key: RowKey;
  /** What each side answered, if it did. */
  readonly atRouter: RouterExplanation | undefined;
  readonly atAgent: AgentExplanation | undefined;
  readonly focus?: Focus;
  /** Where each side's dead letters can be listed. */
  readonly keepers: Readonly<Record<"router" | "agent", LetterLister | undefined>>;
}

export interface Diagnosis extends JoinedStory {
  /** Missing if `verdict` is. */
  readonly advice: Advice | undefined;
}

const lettersPerPage = 1_000;

/** One row's story for one agent, and what to do about it. It never rejects. */
export async function diagnose(input: DiagnosisInput): Promise<Diagnosis> {
  const { agent, queryId, key, atRouter, atAgent, keepers } = input;
  const story = joinStories(atRouter, atAgent, input.focus);
  const { decisive, verdict } = story;
  if (!verdict) return { ...story, advice: undefined };
  const keeper = keepers[verdict.stage === "agent" ? "agent" : "router"];
  const mayBeLetter = decisive && keeper && ["dead_letter", "handler_failed"].includes(decisive.reason);
  const routed = atRouter?.changes.findLast(({ event_id }) => event_id === decisive?.event_id);
  const advice = adviceOf({
    ...verdict,
    agent,
    queryId,
    key,
    hasAgentAnswered: atAgent !== undefined,
    letterId: mayBeLetter ? await letterIdOf(keeper, { agent, query_id: queryId }, decisive.event_id) : undefined,
    gap: atAgent?.gaps.at(-1),
    isRetired: atRouter?.is_retired ?? false,
    hasRuleNow: Boolean(atRouter?.operations_now.length),
    hasHistory: atRouter?.has_history ?? false,
    routedAt: routed?.at,
    isDelete: routed?.op === "d",
  });
  return { ...story, advice };
}

/** The latest that is kept of one change. The story is worth telling without it, so a failure gives nothing. */
async function letterIdOf(
  keeper: LetterLister,
  filter: { agent: string; query_id: string },
  eventId: string,
): Promise<string | undefined> {
  let id: string | undefined;
  let after: string | undefined;
  do {
    const page = await keeper.listLetters({ ...filter, after, limit: lettersPerPage }).catch(() => undefined);
    id = page?.dead_letters.findLast((letter) => letter.event_id === eventId)?.id ?? id;
    after = page?.next ?? undefined;
  } while (after !== undefined);
  return id;
}
