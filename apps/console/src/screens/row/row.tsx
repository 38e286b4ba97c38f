import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { useLive } from "../../api/live.ts";
import { Choice } from "../../components/choice.tsx";
import { Empty, Field, PageHead } from "../../components/layout.tsx";
import { QueryLink } from "../../components/links.tsx";
import { ErrorNotice } from "../../components/loaded.tsx";
import { hrefOf, type RowKey } from "../../navigation/route.ts";
import { navigate } from "../../navigation/use-route.ts";
import { RowStory } from "./story.tsx";

interface RowScreenProps {
  readonly queryId: string | undefined;
  readonly rowKey: RowKey | undefined;
}

export function RowScreen({ queryId: chosen, rowKey }: RowScreenProps): VNode {
  const list = useLive("queries", { limit: 100 });
  const names = list.data?.queries.map(({ query_id }) => query_id) ?? [];
  const queryId = chosen ?? (names.length === 1 ? names[0] : undefined);
  const listed = list.data?.queries.find(({ query_id }) => query_id === queryId);
  const unlisted = useLive(
    "query",
    list.isSuccess && !listed && queryId !== undefined && { query_id: queryId, limit: 1 },
  );
  const query = listed ?? unlisted.data?.query;
  const keyColumns = query?.key ?? Object.keys(rowKey ?? {});
  const href = hrefOf({ screen: "row", query: queryId, key: rowKey });
  const title = rowKey && Object.entries(rowKey).map((pair) => pair.join(" = "));
  return (
    <>
      <PageHead title={title?.join(", ") ?? "Find a row"} kind={title && "Row"}>
        {title && queryId ? (
          <>
            In <QueryLink query={queryId} />
          </>
        ) : (
          "Follow one row through the source, the router and each agent."
        )}
      </PageHead>
      <div class="panel padded form-row">
        <Choice
          label="Query"
          value={queryId}
          names={names}
          total={list.data?.query_count ?? 0}
          onChoose={(name) => navigate({ screen: "row", query: name })}
        />
        {queryId && keyColumns.length > 0 && (
          <KeyForm key={href} queryId={queryId} columns={keyColumns} given={rowKey} />
        )}
      </div>
      {queryId && rowKey ? (
        <RowStory key={href} queryId={queryId} rowKey={rowKey} />
      ) : query && !query.key ? (
        <Empty title="This query has no key.">
          Name its key columns in its file, as in <code>key: [id]</code>. Rows that change after that can be found.
        </Empty>
      ) : (
        <>
          <ErrorNotice error={list.error ?? unlisted.error} />
          <Empty title={queryId ? "Type the row's key." : "Choose a query, and type a row's key."}>
            You will see each change of the row, and why it woke an agent or did not.
          </Empty>
        </>
      )}
    </>
  );
}

function KeyForm(props: { queryId: string; columns: readonly string[]; given: RowKey | undefined }): VNode {
  const { queryId, columns, given } = props;
  const [values, setValues] = useState(() => new Map(Object.entries(given ?? {})));
  const submit = (event: Event): void => {
    event.preventDefault();
    const key = Object.fromEntries(columns.map((name) => [name, values.get(name) ?? ""]));
    navigate({ screen: "row", query: queryId, key });
  };
  return (
    <form class="form-row" onSubmit={submit}>
      {columns.map((name) => (
        <Field key={name} label={name}>
          <input
            required
            autoComplete="off"
            autoCapitalize="off"
            spellcheck={false}
            value={values.get(name) ?? ""}
            onInput={(event) => setValues(new Map(values).set(name, event.currentTarget.value))}
          />
        </Field>
      ))}
      <button type="submit" class="primary">
        Show its story
      </button>
    </form>
  );
}
