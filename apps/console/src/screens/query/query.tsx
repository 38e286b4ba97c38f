import type { QuerySummary, QueryView } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useLive } from "../../api/live.ts";
import { useSessionQuery } from "../../api/session.ts";
import { Empty, Notice, PageHead, Panel, Stat } from "../../components/layout.tsx";
import { AgentLink, HealthDot } from "../../components/links.tsx";
import { FaultNotice, Loaded } from "../../components/loaded.tsx";
import { useOffsetPages } from "../../components/pager.tsx";
import { PresenceBadge } from "../../components/presence.tsx";
import { operationsText } from "../../components/rows.tsx";
import { Text } from "../../components/text.tsx";
import { RelativeTime, Time } from "../../components/time.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { count, duration } from "../../text/quantities.ts";
import { CurrentRows } from "./current-rows.tsx";
import { LatestChanges, LatestDecisions } from "./latest.tsx";
import { TestChange } from "./test-change.tsx";

export function QueryScreen({ queryId }: { queryId: string }): VNode {
  const session = useSessionQuery().data;
  const isAdmin = session?.role === "admin";
  const listenerPages = useOffsetPages(20);
  const view = useLive("query", { query_id: queryId, ...listenerPages.request });
  const [isTesting, setTesting] = useState(false);
  const actions = view.data && (
    <>
      <a class="button" href={hrefOf({ screen: "row", query: queryId })}>
        Find a row
      </a>
      {isAdmin && session.is_embedded && (
        <button type="button" onClick={() => setTesting(true)}>
          Send a test change
        </button>
      )}
    </>
  );
  return (
    <>
      <PageHead kind="Query" title={queryId} actions={actions}>
        {view.data?.query.title && <Text>{view.data.query.title}</Text>}
      </PageHead>
      <Loaded from={view}>
        {(data) => (
          <>
            <FaultNotice of="The router" fault={data.router_fault} />
            <Faults query={data.query} />
            <Facts query={data.query} />
            <div class="split">
              <div class="stack wide">
                <CurrentRows query={data.query} isAdmin={isAdmin} />
                {isAdmin && data.query.history ? (
                  <LatestChanges query={data.query} />
                ) : (
                  <LatestDecisions decisions={data.decisions} hasHistory={Boolean(data.query.history)} />
                )}
              </div>
              <Panel title="Who listens">
                <Listeners listeners={data.listeners} />
                {listenerPages.pager(data.listener_count)}
              </Panel>
            </div>
            {isTesting && <TestChange query={data.query} onClose={() => setTesting(false)} />}
          </>
        )}
      </Loaded>
    </>
  );
}

function Faults({ query: { sql, in_catalog } }: { query: QuerySummary }): VNode | null {
  if (!in_catalog)
    return <Notice tone="bad">This query's file is gone. Put it back, or unsubscribe its agents.</Notice>;
  if (!sql?.error) return null;
  return (
    <Notice tone="bad">
      <b>
        Its SQL has been failing since <Time at={sql.error.since} />.
      </b>{" "}
      <Text>{sql.error.message}</Text>
    </Notice>
  );
}

function Facts({ query: { sql, key, history, last_event_at } }: { query: QuerySummary }): VNode {
  const readMs = sql?.read_ms ?? null;
  return (
    <dl class="stats">
      <Stat label="Source" value={sql ? "SQL" : "Drasi"}>
        {readMs !== null && `The last read took ${duration(readMs)}`}
      </Stat>
      <Stat label="Last change" value={last_event_at === null ? "None yet" : <RelativeTime at={last_event_at} />} />
      <Stat label="Key" value={<Text>{key?.join(", ") ?? "None"}</Text>}>
        {!key && "Rows cannot be looked up"}
      </Stat>
      <Stat label="History" value={history ? duration(history.keep_ms) : "Off"}>
        {history && `At most ${count(Math.ceil(history.bytes_max / 2 ** 20))} MiB`}
      </Stat>
    </dl>
  );
}

function Listeners({ listeners }: Pick<QueryView, "listeners">): VNode {
  if (listeners.length === 0) return <Empty title="Nobody listens.">Subscribe an agent to this query.</Empty>;
  return (
    <ul class="items">
      {listeners.map(({ agent, health, presence, operations, waiting }) => (
        <li key={agent}>
          <div class="inline">
            <HealthDot health={health} />
            <AgentLink agent={agent} />
            {presence !== "running" && <PresenceBadge presence={presence} />}
          </div>
          <p class="muted">
            {operationsText(operations)} · {count(waiting)} waiting
          </p>
        </li>
      ))}
    </ul>
  );
}
