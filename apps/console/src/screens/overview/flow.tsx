import type { AgentSummary, Overview, QuerySummary } from "@drasi-agent-router/admin/client";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { useLive } from "../../api/live.ts";
import { Badge, Empty, Panel } from "../../components/layout.tsx";
import { HealthDot, partsOf, toneOf } from "../../components/links.tsx";
import { ErrorNotice } from "../../components/loaded.tsx";
import { PresenceBadge } from "../../components/presence.tsx";
import { Text } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { cost, count, counted } from "../../text/quantities.ts";

/** A card's height and the gap below it, as `screens.css` has them. */
const [cardHeight, cardGap] = [54, 8];

interface FlowProps {
  readonly overview: Overview;
  readonly search: string;
  readonly onSearch: (search: string) => void;
}

/** Queries on the left and agents on the right, with a line for each subscription. */
export function Flow({ overview, search, onSearch }: FlowProps): VNode {
  const request = search !== "" && { search, limit: 20 };
  const [foundQueries, foundAgents] = [useLive("queries", request), useLive("agents", request)];
  const { queries, query_count } = foundQueries.data ?? overview;
  const { agents, agent_count } = foundAgents.data ?? overview;
  const [pointed, setPointed] = useState<string | undefined>(undefined);
  const searchBox = (
    <input
      type="search"
      aria-label="Search queries and agents"
      placeholder="Search by name"
      value={search}
      onInput={(event) => onSearch(event.currentTarget.value)}
    />
  );
  return (
    <Panel title="Queries and the agents they wake" aside={searchBox}>
      <ErrorNotice error={foundQueries.error ?? foundAgents.error} />
      <div class="flow">
        <ul aria-label="Queries">
          {queries.map((query) => (
            <Card key={query.query_id} href={queryHref(query.query_id)} onPoint={setPointed}>
              <QueryCard query={query} />
            </Card>
          ))}
          <Rest
            shown={queries.length}
            total={query_count}
            none={search ? "No query has that name." : "No queries yet."}
          >
            {!search && "Add a file to the router's folder of queries."}
          </Rest>
        </ul>
        <Lines queries={queries} agents={agents} pointed={pointed} />
        <ul aria-label="Agents">
          {agents.map((agent) => (
            <Card key={agent.agent} href={agentHref(agent.agent)} onPoint={setPointed}>
              <AgentCard agent={agent} />
            </Card>
          ))}
          <Rest shown={agents.length} total={agent_count} none={search ? "No agent has that name." : "No agents yet."}>
            {!search && "Start one with createAgent, and subscribe it to a query. It appears here by itself."}
          </Rest>
        </ul>
      </div>
    </Panel>
  );
}

const queryHref = (query: string): string => hrefOf({ screen: "query", query });
const agentHref = (agent: string): string => hrefOf({ screen: "agent", agent });

interface CardProps {
  readonly href: string;
  readonly onPoint: (href: string | undefined) => void;
  readonly children: ComponentChildren;
}

function Card({ href, onPoint, children }: CardProps): VNode {
  const [enter, leave] = [(): void => onPoint(href), (): void => onPoint(undefined)];
  return (
    <li>
      <a class="card" href={href} onPointerEnter={enter} onPointerLeave={leave} onFocus={enter} onBlur={leave}>
        {children}
      </a>
    </li>
  );
}

function Rest(props: { shown: number; total: number; none: string; children: ComponentChildren }): VNode | null {
  const { shown, total, none, children } = props;
  if (total > shown) return <li class="muted">Search to find the other {count(total - shown)}.</li>;
  if (total > 0) return null;
  return (
    <li>
      <Empty title={none}>{children}</Empty>
    </li>
  );
}

function QueryCard({ query }: { query: QuerySummary }): VNode {
  const rows = query.sql?.rows ?? null;
  return (
    <>
      <span class="card-line">
        <HealthDot health={query.health} />
        <b>
          <Text>{query.query_id}</Text>
        </b>
        {query.sql?.state === "failing" && <Badge tone="bad">Failing</Badge>}
        {!query.in_catalog && <Badge tone="bad">File is missing</Badge>}
      </span>
      <span class="muted">
        {rows !== null && `${counted(rows, "row")} · `}
        {counted(query.rules, "listener")} ·{" "}
        {query.last_event_at === null ? (
          "no change yet"
        ) : (
          <>
            changed <RelativeTime at={query.last_event_at} />
          </>
        )}
      </span>
    </>
  );
}

function AgentCard({ agent }: { agent: AgentSummary }): VNode {
  const { app, name } = partsOf(agent.agent);
  const isRead = agent.presence !== "unknown";
  return (
    <>
      <span class="card-line">
        <HealthDot health={agent.health} />
        <b>
          <Text>{name}</Text>
        </b>
        <span class="muted">
          <Text>{app}</Text>
        </span>
        {agent.presence !== "running" && <PresenceBadge presence={agent.presence} />}
        {agent.paused && <Badge tone="warn">Paused</Badge>}
      </span>
      <span class="muted">
        {count(agent.waiting)} waiting
        {isRead &&
          ` · ${counted(agent.wakes, "wake")}${agent.cost > 0 ? ` costing ${cost(agent.cost)}` : ""} in the last hour`}
      </span>
    </>
  );
}

interface LinesProps {
  readonly queries: readonly QuerySummary[];
  readonly agents: readonly AgentSummary[];
  readonly pointed: string | undefined;
}

function Lines({ queries, agents, pointed }: LinesProps): VNode {
  const middleOf = (place: number): number => place * (cardHeight + cardGap) + cardHeight / 2;
  const height = Math.max(1, queries.length, agents.length) * (cardHeight + cardGap) - cardGap;
  const lines = agents.flatMap((agent, to) =>
    queries.flatMap(({ query_id: query, health }, from) => {
      if (!agent.query_ids.includes(query)) return [];
      const trouble = agent.troubles.find(({ query_id }) => query_id === undefined || query_id === query);
      const worst = health === "trouble" ? health : (trouble?.health ?? "ok");
      const isFaded = pointed !== undefined && pointed !== queryHref(query) && pointed !== agentHref(agent.agent);
      const [start, end] = [middleOf(from), middleOf(to)];
      return (
        <path
          key={`${from} ${to}`}
          class={`${worst === "ok" ? "plain" : toneOf[worst]}${isFaded ? " faded" : ""}`}
          d={`M0 ${start}C50 ${start} 50 ${end} 100 ${end}`}
        />
      );
    }),
  );
  return (
    <svg aria-hidden="true" height={height} viewBox={`0 0 100 ${height}`} preserveAspectRatio="none">
      {lines}
    </svg>
  );
}
