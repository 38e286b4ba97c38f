import type { VNode } from "preact";
import { columnsOf, compareRows } from "../text/json-text.ts";
import { Badge } from "./layout.tsx";
import { Code, Text, Value } from "./text.tsx";

export const operationNames: Readonly<Record<string, string>> = { i: "insert", u: "update", d: "delete" };

export function OperationBadge({ op }: { op: string }): VNode {
  return <Badge tone={op === "i" ? "good" : op === "u" ? "info" : "plain"}>{operationNames[op] ?? op}</Badge>;
}

/** A JSON value from its text: an object column by column, and any other as written. */
export function Columns({ json, without = [] }: { json: string; without?: readonly string[] | undefined }): VNode {
  const columns = columnsOf(json);
  if (columns.length === 0) return <Code>{json}</Code>;
  return (
    <dl class="columns">
      {columns
        .filter(({ name }) => !without.includes(name))
        .map(({ name, json: value }) => (
          <div key={name}>
            <dt>
              <Text>{name}</Text>
            </dt>{" "}
            <dd>
              <Value json={value} />
            </dd>
          </div>
        ))}
    </dl>
  );
}

interface ChangeProps {
  readonly before?: string | null | undefined;
  readonly after?: string | null | undefined;
  /** Leaves out the columns that an update did not change. */
  readonly isBrief?: boolean;
  /** Columns of an insert or delete that are shown elsewhere. */
  readonly without?: readonly string[] | undefined;
}

/** A change's row. Of an update, each column that differs shows its value before and after. */
export function Change({ before, after, isBrief = false, without }: ChangeProps): VNode {
  if (!before || !after) return <Columns json={after ?? before ?? "{}"} without={without} />;
  const columns = compareRows(before, after).filter((column) => !isBrief || column.before !== column.after);
  if (columns.length === 0) return <span class="muted">No column differs.</span>;
  return (
    <dl class="columns">
      {columns.map((column) => (
        <div key={column.name}>
          <dt>
            <Text>{column.name}</Text>
          </dt>{" "}
          <dd>
            {column.before === column.after ? (
              <Value json={column.after as string} />
            ) : (
              <>
                <del>{column.before ? <Value json={column.before} /> : "absent"}</del>
                {" → "}
                <ins>{column.after ? <Value json={column.after} /> : "absent"}</ins>
              </>
            )}
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function operationsText(operations: readonly string[]): string {
  return `On ${operations.map((op) => operationNames[op] ?? op).join(", ")}`;
}
