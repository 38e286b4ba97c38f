import type { AgentChange, AgentExplanation, RouterExplanation, Reason, Stage } from "./generated/types.ts";

/** A change at the furthest stage that it is known to have reached. */
export interface Step extends Omit<AgentChange, "reason"> {
  readonly stage: Stage;
  readonly reason: Reason;
}

export interface JoinedStory {
  /** Oldest first. */
  readonly steps: readonly Step[];
  /** The step that settles the matter. */
  readonly decisive: Step | undefined;
  /** That of the decisive step, or else the router's. Missing if there is neither. */
  readonly verdict: Pick<Step, "stage" | "reason" | "detail"> | undefined;
}

/**
 * Which change the verdict is about: the latest, or the latest that the agent asks for. With the second, neither a
 * copy nor an update that it never wanted hides what became of the insert.
 */
export type Focus = "latest" | "asked_for";

/** Joins what the router and one agent know of a row. Either may have given no answer. */
export function joinStories(
  router: RouterExplanation | undefined,
  agent: AgentExplanation | undefined,
  focus: Focus = "latest",
): JoinedStory {
  const steps = joinSteps(router, agent);
  const askedFor = steps.filter(({ reason }) => reason !== "operation_not_subscribed" && reason !== "duplicate");
  const decisive = decisiveOf(focus === "asked_for" ? askedFor : []) ?? decisiveOf(steps);
  const verdict = decisive ?? (router && { ...router, stage: "router" as const });
  return {
    steps,
    decisive,
    verdict: verdict && { stage: verdict.stage, reason: verdict.reason, detail: verdict.detail },
  };
}

/** With these an agent finds the row's changes even if its subscription has no key. */
export function eventIdsOf(router: RouterExplanation | undefined): string[] | undefined {
  return router?.changes.length ? router.changes.map((change) => change.event_id) : undefined;
}

function joinSteps(router: RouterExplanation | undefined, agent: AgentExplanation | undefined): Step[] {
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

/** What is still open, or else the latest that could have woken the agent. */
function decisiveOf(steps: readonly Step[]): Step | undefined {
  return (
    steps.findLast(({ reason }) => reason === "open_approval" || reason === "open_wait") ??
    steps.findLast(({ reason }) => reason !== "followed" && reason !== "replay_cancelled") ??
    steps.at(-1)
  );
}
