import type { Operation, QuerySummary } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { Confirm } from "../../components/dialog.tsx";
import { Field } from "../../components/layout.tsx";
import { operationNames } from "../../components/rows.tsx";
import { navigate } from "../../navigation/use-route.ts";
import { keyOf } from "../../text/json-text.ts";

/** Rows are sent as they were typed, so that they keep every digit. It then opens the row's story. */
export function TestChange({ query, onClose }: { query: QuerySummary; onClose: () => void }): VNode {
  const blank = `{${(query.key ?? ["id"]).map((name) => `${JSON.stringify(name)}: 1`).join(", ")}}`;
  const [op, setOp] = useState<Operation>("i");
  const [rows, setRows] = useState({ before: blank, after: blank });
  const [before, after] = [op === "i" ? undefined : rows.before, op === "d" ? undefined : rows.after];

  async function send(): Promise<string> {
    await api.sendTestChange({ query_id: query.query_id, before, after });
    const key = keyOf(after ?? before ?? "", query.key);
    if (key) navigate({ screen: "row", query: query.query_id, key });
    return "The test change was sent.";
  }

  const rowField = (side: "before" | "after", label: string): VNode => (
    <Field label={label} hint="as JSON">
      <textarea
        rows={4}
        required
        spellcheck={false}
        value={rows[side]}
        onInput={(event) => setRows({ ...rows, [side]: event.currentTarget.value })}
      />
    </Field>
  );
  return (
    <Confirm title="Send a test change" verb="Send" act={send} onClose={onClose}>
      <p class="muted">Agents that listen will wake, and act as on a real change. Your database is not touched.</p>
      <Field label="Operation">
        <select value={op} onChange={(event) => setOp(event.currentTarget.value as Operation)}>
          {Object.entries(operationNames).map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      </Field>
      {before !== undefined && rowField("before", "Row before")}
      {after !== undefined && rowField("after", "Row after")}
    </Confirm>
  );
}
