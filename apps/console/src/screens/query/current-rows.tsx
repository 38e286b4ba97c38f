import type { QuerySummary } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useLive } from "../../api/live.ts";
import { Empty, Panel, Table } from "../../components/layout.tsx";
import { Loaded } from "../../components/loaded.tsx";
import { useCursorPages } from "../../components/pager.tsx";
import { Text, Value } from "../../components/text.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { columnsOf, keyOf } from "../../text/json-text.ts";
import { counted } from "../../text/quantities.ts";

const byValue = new Intl.Collator("en", { numeric: true });

interface CurrentRowsProps {
  readonly query: QuerySummary;
  readonly isAdmin: boolean;
}

export function CurrentRows({ query, isAdmin }: CurrentRowsProps): VNode {
  const pages = useCursorPages();
  const page = useLive(
    "queryRows",
    isAdmin && query.has_rows && { query_id: query.query_id, after: pages.after, limit: 50 },
  );
  return (
    <Panel title="In the result now" aside={page.data && counted(page.data.row_count, "row")}>
      {!isAdmin ? (
        <Empty title="The view-only token shows no rows.">Sign in with the admin token to see them.</Empty>
      ) : !query.has_rows ? (
        <Empty title="The router has no rows for this query.">
          Start it with <code>--rows-from events</code> or <code>--rows-from view-service</code>.
        </Empty>
      ) : (
        <Loaded from={page}>
          {({ rows, next }) => (
            <>
              {rows.length === 0 ? (
                <Empty title="No row is in the result.">
                  Change the data so that one matches, and it appears here.
                </Empty>
              ) : (
                <RowTable query={query} rows={rows} />
              )}
              {pages.pager(next)}
            </>
          )}
        </Loaded>
      )}
    </Panel>
  );
}

/** A page comes in no useful order, so it is sorted by key. */
function RowTable({ query, rows }: { query: QuerySummary; rows: readonly string[] }): VNode {
  const listed = rows
    .map((json) => {
      const key = keyOf(json, query.key);
      const values = new Map(columnsOf(json).map((column) => [column.name, column.json]));
      return { key, values, id: key ? JSON.stringify(Object.values(key)) : json };
    })
    .sort((a, b) => byValue.compare(a.id, b.id));
  const names = [...new Set([...(query.key ?? []), ...listed.flatMap(({ values }) => [...values.keys()])])];
  const head = names.map((name) => (
    <th key={name}>
      <Text>{name}</Text>
    </th>
  ));
  return (
    <Table label="Current rows" head={head}>
      {listed.map(({ key, values, id }) => (
        <tr key={id}>
          {names.map((name, place) => {
            const json = values.get(name);
            const value = json !== undefined && <Value json={json} />;
            return (
              <td key={name} class="cell">
                {key && place === 0 ? (
                  <a href={hrefOf({ screen: "row", query: query.query_id, key })}>{value}</a>
                ) : (
                  value
                )}
              </td>
            );
          })}
        </tr>
      ))}
    </Table>
  );
}
