import {
  type AgentApi,
  type AgentStatus,
  type AgentView,
  type Client,
  laneWaitOf,
  type Replay,
  type SubscriptionTerms,
  type SubscriptionView,
} from "@drasi-agent-router/admin";
import type { Handlers } from "../http/handlers.ts";
import { faultOf, unlessMissing } from "../peers/fault.ts";
import { actOn, knownAgent, type Paging, pageOf, type ScreenParts } from "./screen-parts.ts";

type Names = "agent" | "pause" | "resume" | "resubscribe" | "replay" | "cancelReplay";

const noAnswer = {
  status: null,
  pacing: null,
  spend: null,
  subscriptions: [],
  subscription_count: 0,
  wakes: null,
  replays: [],
} as const;

export function agentHandlers(parts: ScreenParts): Handlers<Names> {
  return {
    async agent({ agent, ...paging }, asker) {
      const { summary, watch, inbox = null } = await knownAgent(parts, agent);
      const known = { now: parts.clock.now(), summary, inbox };
      if (!watch || watch.fault) return { ...known, ...noAnswer };
      try {
        const { paused, running, ...view } = await ask(watch.client, paging);
        const shown = { ...known, ...view, summary: { ...summary, paused, running } };
        if (!asker.seesRows) return withoutRows(shown);
        if (quotesRows(shown)) asker.noteRows();
        return shown;
      } catch (error) {
        const fault = faultOf(error, known.now);
        return { ...known, ...noAnswer, summary: { ...summary, health: "trouble", presence: "unreachable", fault } };
      }
    },
    pause: ({ agent }) => actOn(parts, agent, (client) => client.pause()),
    resume: ({ agent }) => actOn(parts, agent, (client) => client.resume()),
    resubscribe: ({ agent }) => actOn(parts, agent, (client) => client.resubscribe()),
    replay: ({ agent, ...request }) => actOn(parts, agent, (client) => client.replay(request)),
    cancelReplay: ({ agent, id }) => actOn(parts, agent, (client) => client.cancelReplay({ id })),
  };
}

async function ask(
  client: Client<AgentApi>,
  paging: Paging,
): Promise<Omit<AgentView, "now" | "summary" | "inbox"> & Pick<AgentStatus, "paused" | "running">> {
  const [status, terms, wakes = null, replays] = await Promise.all([
    client.status(),
    client.subscriptions().catch(unlessMissing),
    client.wakes().catch(unlessMissing),
    client.replays().catch(unlessMissing),
  ]);
  const { paused, running, waiting, oldest_at, waits, wakes_left, spend = null, counts } = status;
  return {
    paused,
    running,
    status: { waiting, oldest_at, waits, wakes_left, spend, counts },
    pacing: terms?.pacing ?? null,
    spend: terms?.spend ?? null,
    subscriptions: pageOf(subscriptionsOf(status, terms?.subscriptions ?? []), paging),
    subscription_count: status.subscriptions.length,
    wakes,
    replays: replays?.replays ?? [],
  };
}

function subscriptionsOf(status: AgentStatus, allTerms: readonly SubscriptionTerms[]): SubscriptionView[] {
  const lanes = new Map(status.lanes.map((lane) => [lane.query_id, lane]));
  const terms = new Map(allTerms.map((each) => [each.query_id, each]));
  const views = status.subscriptions.map((subscription): SubscriptionView => {
    const lane = lanes.get(subscription.query_id) ?? null;
    const { made_by = null, instructions = null, options = null } = terms.get(subscription.query_id) ?? {};
    return { ...subscription, made_by, instructions, options, lane, waits_for: (lane && laneWaitOf(lane)) ?? null };
  });
  return views.sort((a, b) => Number(a.waits_for === null) - Number(b.waits_for === null));
}

/** Filters, keys and instructions may hold a row's values. */
function quotesRows({ subscriptions, replays }: AgentView): boolean {
  return (
    subscriptions.some((each) => each.where || each.instructions) || replays.some((each) => each.where || each.key)
  );
}

function withoutRows(view: AgentView): AgentView {
  return {
    ...view,
    subscriptions: view.subscriptions.map((each) => ({
      ...each,
      where: null,
      model_where: each.model_where && null,
      instructions: null,
      options: null,
    })),
    replays: view.replays.map((each): Replay => ({ ...each, where: null, key: null })),
  };
}
