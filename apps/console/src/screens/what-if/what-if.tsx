import type { AgentSettings } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { useLive, useOnce } from "../../api/live.ts";
import { useIsAdmin } from "../../api/session.ts";
import { Choice } from "../../components/choice.tsx";
import { Empty, PageHead } from "../../components/layout.tsx";
import { ErrorNotice, Loaded } from "../../components/loaded.tsx";
import { navigate } from "../../navigation/use-route.ts";
import { Comparison } from "./comparison.tsx";
import { editsOf, type Fields, fieldsOf, proposalOf } from "./proposal.ts";
import { SettingsForm } from "./settings-form.tsx";

const defaultSpanMs = "86400000";

interface WhatIfProps {
  readonly agent: string | undefined;
  readonly queryId: string | undefined;
  readonly edits: Fields;
}

interface Subject {
  readonly agent: string;
  readonly queryId: string;
  readonly edits: Fields;
}

export function WhatIfScreen({ agent: chosenAgent, queryId: chosenQuery, edits }: WhatIfProps): VNode {
  const isAdmin = useIsAdmin();
  const agents = useLive("agents", { limit: 100 });
  const agentNames = agents.data?.agents.map((each) => each.agent) ?? [];
  const agent = chosenAgent ?? onlyOne(agentNames);
  const view = useLive("agent", agent !== undefined && { agent, limit: 100 });
  const own = view.isPlaceholderData ? undefined : view.data;
  const queryIds = own?.subscriptions.map(({ query_id }) => query_id) ?? [];
  const queryId = chosenQuery ?? onlyOne(queryIds);
  return (
    <>
      <PageHead title="What if">
        Try other settings on a query's history. The real scheduler runs, and no handler is called.
      </PageHead>
      <div class="panel padded form-row">
        <Choice
          label="Agent"
          value={agent}
          names={agentNames}
          total={agents.data?.agent_count ?? 0}
          onChoose={(name) => navigate({ screen: "what-if", agent: name })}
        />
        {agent && (
          <Choice
            label="Subscription"
            value={queryId}
            names={queryIds}
            total={own?.subscription_count ?? 0}
            onChoose={(name) => navigate({ screen: "what-if", agent, query: name })}
          />
        )}
      </div>
      <ErrorNotice error={agents.data ? null : agents.error} />
      {!isAdmin ? (
        <Empty title="A forecast needs the admin token.">A filter could reveal what rows hold.</Empty>
      ) : agent && queryId ? (
        <Subscription key={JSON.stringify([agent, queryId])} agent={agent} queryId={queryId} edits={edits} />
      ) : (
        <Empty title="Choose an agent and one of its subscriptions.">
          You will see its wakes and cost with other settings, beside today's.
        </Empty>
      )}
    </>
  );
}

function onlyOne(names: readonly string[]): string | undefined {
  return names.length === 1 ? names[0] : undefined;
}

function Subscription(subject: Subject): VNode {
  const { agent, queryId: query_id } = subject;
  const start = useOnce(["settings", agent, query_id], (options) =>
    Promise.all([api.settings({ agent, query_id }, options), api.query({ query_id, limit: 1 }, options)]),
  );
  return (
    <Loaded from={start}>
      {([settings, { query }]) =>
        query.history ? (
          <Forecaster {...subject} settings={settings} />
        ) : (
          <Empty title="This query keeps no history.">
            Add <code>history: 7d</code> to its file, and come back when some rows have changed.
          </Empty>
        )
      }
    </Loaded>
  );
}

/** The URL holds the edits that were last run, so that Back and a shared link show the same forecast. */
function Forecaster({ agent, queryId, edits: given, settings }: Subject & { settings: AgentSettings }): VNode {
  const today: Fields = { ...fieldsOf(settings), spanMs: defaultSpanMs };
  const edits = editsOf(today, given);
  const { spanMs = defaultSpanMs, ...optionEdits } = edits;
  const proposed = Object.keys(optionEdits).length > 0 ? proposalOf(today, optionEdits) : undefined;
  const [reruns, setReruns] = useState(0);
  const forecast = useOnce(["forecast", agent, queryId, edits, reruns], (options) =>
    api.forecast({ agent, query_id: queryId, since: Math.max(0, Date.now() - Number(spanMs)), proposed }, options),
  );
  const results = useRef<HTMLDivElement>(null);
  const run = (fields: Fields): void => {
    // On a phone the results are below the form.
    const top = results.current?.getBoundingClientRect().top ?? 0;
    if (top < 0 || top > innerHeight / 2) results.current?.scrollIntoView();
    const next = editsOf(today, fields);
    if (JSON.stringify(next) === JSON.stringify(edits)) setReruns(reruns + 1);
    else navigate({ screen: "what-if", agent, query: queryId, edits: next });
  };
  return (
    <div class="split reversed">
      <SettingsForm today={today} edits={edits} onRun={run} />
      <div ref={results} class="stack wide results" aria-busy={forecast.isFetching}>
        <Loaded from={forecast} waiting="Running the history through the scheduler…">
          {(result) => <Comparison queryId={queryId} forecast={result} proposal={proposed} />}
        </Loaded>
      </div>
    </div>
  );
}
