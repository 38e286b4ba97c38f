import type { Overview, Trouble } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useLive } from "../../api/live.ts";
import { Empty, PageHead, Panel } from "../../components/layout.tsx";
import { AgentLink, HealthDot, QueryLink } from "../../components/links.tsx";
import { FaultNotice, Loaded } from "../../components/loaded.tsx";
import { Text } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { hrefOf, type Route } from "../../navigation/route.ts";
import { redirect } from "../../navigation/use-route.ts";
import { count, counted } from "../../text/quantities.ts";
import { Activity } from "./activity.tsx";
import { Flow } from "./flow.tsx";

type Span = "15m" | "1h";

export function OverviewScreen({ search, span }: { search: string; span: Span }): VNode {
  const overview = useLive("overview", { span });
  const show = (view: { search: string; span: string }): void =>
    redirect({ screen: "overview", search: view.search || undefined, span: view.span === "1h" ? "1h" : undefined });
  const spanChoice = (
    <select
      aria-label="Span of the charts"
      value={span}
      onChange={(event) => show({ search, span: event.currentTarget.value })}
    >
      <option value="15m">Last 15 minutes</option>
      <option value="1h">Last hour</option>
    </select>
  );
  return (
    <>
      <PageHead title="Overview" actions={spanChoice}>
        {overview.data && <Text>{totalsOf(overview.data)}</Text>}
      </PageHead>
      <Loaded from={overview}>
        {(data) => (
          <>
            <FaultNotice of="The router" fault={data.router_fault} />
            <Troubles overview={data} />
            <Activity series={data.series} stepMs={data.step_ms} />
            <Flow overview={data} search={search} onSearch={(text) => show({ search: text, span })} />
          </>
        )}
      </Loaded>
    </>
  );
}

function totalsOf({ router_id, query_count, agent_count, totals }: Overview): string {
  const parts = [
    counted(query_count, "query", "queries"),
    counted(agent_count, "agent"),
    counted(totals.rules, "subscription"),
    `${counted(totals.waiting, "change")} waiting`,
    `${counted(totals.running, "wake")} running`,
  ];
  return [...(router_id === null ? [] : [router_id]), ...parts].join(" · ");
}

function Troubles({ overview: { troubles, trouble_count, is_complete } }: { overview: Overview }): VNode {
  const unread = !is_complete && "Some agents are yet to be read.";
  return (
    <Panel title="Is anything wrong?" aside={unread}>
      {troubles.length === 0 && (
        <Empty title={is_complete ? "Nothing is wrong." : "Nothing so far."}>
          To see why a change did or did not wake an agent, <a href={hrefOf({ screen: "row" })}>find its row</a>.
        </Empty>
      )}
      <ul class="items">
        {troubles.map((trouble) => (
          <TroubleItem key={[trouble.kind, trouble.agent, trouble.query_id].join()} trouble={trouble} />
        ))}
      </ul>
      {trouble_count > troubles.length && (
        <p class="panel-foot">
          These are the worst {troubles.length} of {count(trouble_count)}.
        </p>
      )}
    </Panel>
  );
}

function TroubleItem({ trouble }: { trouble: Trouble }): VNode {
  const { agent, query_id: query, since } = trouble;
  const cause = causeOf(trouble);
  return (
    <li class="trouble">
      <HealthDot health={trouble.health} />
      <span>{agent ? <AgentLink agent={agent} /> : query ? <QueryLink query={query} /> : <b>Router</b>}</span>
      <span>
        <Text>{trouble.text}</Text>{" "}
        <span class="muted">
          {agent && query && <Text>{`In ${query}. `}</Text>}
          {since !== undefined && (
            <>
              Began <RelativeTime at={since} />.
            </>
          )}
        </span>
      </span>
      {cause && <a href={hrefOf(cause.route)}>{cause.label} →</a>}
    </li>
  );
}

function causeOf({ kind, agent, query_id: query }: Trouble): { label: string; route: Route } | undefined {
  if (kind === "approvals") return { label: "Decide", route: { screen: "needs-you" } };
  if (kind === "dead_letters" || kind === "gaps") return { label: "Review", route: { screen: "needs-you" } };
  if (agent) return { label: "Open the agent", route: { screen: "agent", agent } };
  return query ? { label: "Open the query", route: { screen: "query", query } } : undefined;
}
