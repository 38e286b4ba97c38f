import type { AgentStory, Story, Verdict } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useLive } from "../../api/live.ts";
import { useIsAdmin } from "../../api/session.ts";
import { Notice, Panel } from "../../components/layout.tsx";
import { AgentLink, toneOf } from "../../components/links.tsx";
import { FaultNotice, Loaded } from "../../components/loaded.tsx";
import { useOffsetPages } from "../../components/pager.tsx";
import { RemedyLine } from "../../components/remedy.tsx";
import { Columns } from "../../components/rows.tsx";
import { Code, Sentence, Text } from "../../components/text.tsx";
import type { RowKey } from "../../navigation/route.ts";
import { Timeline } from "./timeline.tsx";

export function RowStory({ queryId, rowKey }: { queryId: string; rowKey: RowKey }): VNode {
  const agentPages = useOffsetPages(5);
  const answer = useLive("story", { query_id: queryId, key: rowKey, ...agentPages.request });
  return (
    <Loaded from={answer}>
      {(story) => (
        <>
          <FaultNotice of="The router" fault={story.router_fault} />
          {story.query_error && (
            <Notice tone="bad">
              <b>The query's SQL is failing, so later changes are not seen.</b> <Text>{story.query_error.message}</Text>
            </Notice>
          )}
          <div class="split even">
            <div class="stack wide">
              <Panel title="What became of it">
                <Verdicts story={story} />
                {agentPages.pager(story.agent_count)}
              </Panel>
              {story.is_in_result !== null && <Current row={story.current} />}
            </div>
            <Timeline story={story} />
          </div>
        </>
      )}
    </Loaded>
  );
}

const ranks = { trouble: 0, attention: 1, ok: 2 } as const;
const rankOf = ({ verdict }: AgentStory): number => ranks[verdict?.health ?? "trouble"];

function Verdicts({ story: { query_id: query, verdict, agents } }: { story: Story }): VNode {
  return (
    <ul class="items">
      {verdict && (
        <li class="stack">
          <VerdictLines verdict={verdict} query={query} />
        </li>
      )}
      {agents
        .toSorted((a, b) => rankOf(a) - rankOf(b))
        .map(({ agent, verdict: own, fault }) => (
          <li key={agent} class="stack">
            {own ? <VerdictLines verdict={own} query={query} agent={agent} /> : <AgentLink agent={agent} />}
            <FaultNotice of="This agent" fault={fault} />
          </li>
        ))}
    </ul>
  );
}

function VerdictLines({ verdict, query, agent }: { verdict: Verdict; query: string; agent?: string }): VNode {
  return (
    <>
      {agent && (
        <div>
          <AgentLink agent={agent} />
        </div>
      )}
      <h3 class={`verdict ${toneOf[verdict.health]}`}>
        <span class="dot" /> {verdict.title}
      </h3>
      <p>
        <Sentence>{verdict.detail}</Sentence>
      </p>
      {agent && verdict.reason === "filtered" && <Filters agent={agent} query={query} />}
      <RemedyLine remedy={verdict.remedy} query={query} agent={agent} isNeeded={verdict.health !== "ok"} />
    </>
  );
}

function Filters({ agent, query }: { agent: string; query: string }): VNode {
  const { data } = useLive("settings", useIsAdmin() && { agent, query_id: query });
  const { where, changed } = (data?.subscription ?? {}) as { where?: string; changed?: string[] };
  const filters = Object.entries({
    "Its where": where,
    "Its changed": changed?.join(", "),
    "A model's where": data?.model_where,
  });
  return (
    <>
      {filters.map(
        ([name, text]) =>
          text && (
            <p key={name}>
              <span class="muted">{name} is now</span> <Code>{text}</Code>
            </p>
          ),
      )}
    </>
  );
}

function Current({ row }: { row: string | null }): VNode {
  return (
    <Panel title="The row now">
      <div class="padded">
        {row === null ? <p class="muted">It is not in the query's result.</p> : <Columns json={row} />}
      </div>
    </Panel>
  );
}
