import type { AgentView } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { useLive } from "../../api/live.ts";
import { useIsAdmin } from "../../api/session.ts";
import { ActionButton } from "../../components/action-button.tsx";
import { Badge, Notice, PageHead, Panel } from "../../components/layout.tsx";
import { partsOf, toneOf } from "../../components/links.tsx";
import { FaultNotice, Loaded } from "../../components/loaded.tsx";
import { useOffsetPages } from "../../components/pager.tsx";
import { PresenceBadge } from "../../components/presence.tsx";
import { Sentence, Text } from "../../components/text.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { counted } from "../../text/quantities.ts";
import { Figures } from "./figures.tsx";
import { ReplayDialog, Replays } from "./replays.tsx";
import { Subscriptions } from "./subscriptions.tsx";
import { Wakes } from "./wakes.tsx";

export function AgentScreen({ agent }: { agent: string }): VNode {
  const isAdmin = useIsAdmin();
  const pages = useOffsetPages(20);
  const view = useLive("agent", { agent, ...pages.request });
  const [replaying, setReplaying] = useState<string | undefined>(undefined);
  const summary = view.data?.summary;
  const badge = summary && (
    <>
      <PresenceBadge presence={summary.presence} />
      {summary.paused && <Badge tone="warn">Paused</Badge>}
    </>
  );
  const actions = isAdmin && summary && view.data?.status && <Controls agent={agent} isPaused={summary.paused} />;
  return (
    <>
      <PageHead kind="Agent" title={partsOf(agent).name} badge={badge} actions={actions}>
        <Text>{agent}</Text>
      </PageHead>
      <Loaded from={view}>
        {(data) => (
          <>
            <Notices view={data} />
            <Figures view={data} />
            {data.status && (
              <Panel title="Subscriptions">
                <Subscriptions agent={agent} subscriptions={data.subscriptions} onReplay={isAdmin && setReplaying} />
                {pages.pager(data.subscription_count)}
              </Panel>
            )}
            {data.replays.length > 0 && <Replays agent={agent} replays={data.replays} isAdmin={isAdmin} />}
            {data.wakes && <Wakes wakes={data.wakes} />}
          </>
        )}
      </Loaded>
      {replaying && <ReplayDialog agent={agent} queryId={replaying} onClose={() => setReplaying(undefined)} />}
    </>
  );
}

function Controls({ agent, isPaused }: { agent: string; isPaused: boolean }): VNode {
  const pause = (): Promise<string> => api.pause({ agent }).then(() => "Paused. Changes are kept until you resume.");
  const resume = (): Promise<string> => api.resume({ agent }).then(() => "Resumed.");
  async function resubscribe(): Promise<string> {
    const { results } = await api.resubscribe({ agent });
    const failed = results.filter(({ result }) => result === "refused" || result === "failed");
    const done = `${counted(results.length - failed.length, "subscription")} confirmed by the router.`;
    const [first] = failed;
    return first ? `${done} ${failed.length} not, such as ${first.query_id}: ${first.detail ?? first.result}` : done;
  }
  return (
    <>
      <ActionButton act={resubscribe}>Resubscribe</ActionButton>
      <ActionButton act={isPaused ? resume : pause} isPrimary={isPaused}>
        {isPaused ? "Resume" : "Pause"}
      </ActionButton>
    </>
  );
}

function Notices({ view: { summary, status } }: { view: AgentView }): VNode {
  // A lane's trouble is told at its subscription, and a fault above.
  const told = new Set(["agent_down", "outage", "suspended", "over_budget"]);
  const needsYou = new Set(["approvals", "dead_letters", "gaps"]);
  return (
    <>
      <FaultNotice of="This agent" fault={summary.fault} />
      {!status && !summary.fault && (
        <Notice tone="plain">
          Only the router's side is shown. To see the rest, give the console this agent's <code>--agent-url</code>.
        </Notice>
      )}
      {summary.troubles
        .filter(({ kind }) => !told.has(kind))
        .map(({ kind, health, text, query_id }) => (
          <Notice key={`${kind} ${query_id}`} tone={toneOf[health]}>
            {query_id && <Text>{`${query_id}: `}</Text>}
            <Sentence>{text}</Sentence>{" "}
            {needsYou.has(kind) && <a href={hrefOf({ screen: "needs-you" })}>Open Needs you</a>}
          </Notice>
        ))}
    </>
  );
}
