import type { Decision, HistoryChange, QuerySummary } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useLive } from "../../api/live.ts";
import { Empty, Notice, Panel, Table } from "../../components/layout.tsx";
import { AgentLink } from "../../components/links.tsx";
import { Loaded } from "../../components/loaded.tsx";
import { useCursorPages } from "../../components/pager.tsx";
import { Change, OperationBadge } from "../../components/rows.tsx";
import { Text } from "../../components/text.tsx";
import { Time } from "../../components/time.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { keyOf } from "../../text/json-text.ts";
import { counted } from "../../text/quantities.ts";

const title = "Changed lately";
const nothingYet = <Empty title="No change yet.">The next one appears here as it happens.</Empty>;

/** From the query's history, with rows. */
export function LatestChanges({ query }: { query: QuerySummary }): VNode {
  const pages = useCursorPages();
  const page = useLive("queryChanges", { query_id: query.query_id, after: pages.after, limit: 25 });
  const head = ["Time", "Change", "Row", "Values"].map((name) => <th key={name}>{name}</th>);
  return (
    <Panel title={title} aside="Newest first">
      <Loaded from={page}>
        {({ changes, cursor, is_last, has_gap }) => (
          <>
            {has_gap && <Notice tone="warn">Some changes around here are missing from the history.</Notice>}
            {changes.length === 0 ? (
              nothingYet
            ) : (
              <Table label="Latest changes" head={head}>
                {changes.map((change) => (
                  <ChangeRow key={change.cursor} query={query} change={change} />
                ))}
              </Table>
            )}
            {pages.pager(is_last ? null : cursor)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function ChangeRow({
  query,
  change: { at, op, before, after },
}: {
  query: QuerySummary;
  change: HistoryChange;
}): VNode {
  const key = keyOf(after ?? before ?? "", query.key);
  return (
    <tr>
      <td class="narrow muted">
        <Time at={at} />
      </td>
      <td class="narrow">
        <OperationBadge op={op} />
      </td>
      <td class="cell">
        {key && (
          <a href={hrefOf({ screen: "row", query: query.query_id, key })}>
            <Text>{Object.values(key).join(", ") || '""'}</Text>
          </a>
        )}
      </td>
      <td class="wide-cell">
        <Change before={before} after={after} isBrief without={key && Object.keys(key)} />
      </td>
    </tr>
  );
}

/** From the router's memory, which holds no rows. */
export function LatestDecisions(props: { decisions: readonly Decision[]; hasHistory: boolean }): VNode {
  const { decisions, hasHistory } = props;
  return (
    <Panel title={title} aside="Newest first">
      {decisions.length === 0 ? (
        nothingYet
      ) : (
        <Table label="Latest decisions" head={["Time", "The router"].map((name) => <th key={name}>{name}</th>)}>
          {decisions.map((decision) => (
            <tr key={decision.number}>
              <td class="narrow muted">
                <Time at={decision.at} />
              </td>
              <td>
                <Text>{sentenceOf(decision)}</Text> {decision.agent && <AgentLink agent={decision.agent} />}
              </td>
            </tr>
          ))}
        </Table>
      )}
      {!hasHistory && (
        <p class="panel-foot">
          To see the rows before and after, add <code>history: 7d</code> to the query's file.
        </p>
      )}
    </Panel>
  );
}

function sentenceOf({ kind, changes = 0, inboxes = 0, reason }: Decision): string {
  if (kind === "routed") return `Routed ${counted(changes, "change")} to ${counted(inboxes, "agent")}`;
  if (kind === "deferred") return `Could not hand on ${counted(changes, "change")}, and asked to be sent them again`;
  if (kind === "dropped") return `Refused an event (${reason})`;
  if (kind === "gap") return "Lost its stream from Drasi, and may have missed changes";
  if (kind === "rule_added") return "Subscribed";
  if (kind === "rule_removed") return "Unsubscribed";
  return `${kind.replaceAll("_", " ")}${reason ? ` (${reason})` : ""}`;
}
