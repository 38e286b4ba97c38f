import { encodeJson, type Row } from "@drasi-agent-router/contracts";
import { digest } from "../digest.ts";
import type { Change } from "../wake.ts";

const cell = (row: Row | undefined, column: string): string | undefined =>
  row && Object.hasOwn(row, column) ? encodeJson(row[column], { sortKeys: true }) : undefined;

/** One key, or two for an update that changes it, the new one first. None if a key column is missing or null. */
export function keysOf(columns: readonly string[], { before, after }: Pick<Change, "before" | "after">): string[] {
  const keys = [after, before].flatMap((row) => {
    const cells = columns.map((column) => cell(row, column));
    return cells.some((text) => text === undefined || text === "null") ? [] : [cells.join()];
  });
  return [...new Set(keys)];
}

/** A change belongs to the group of its latest row. */
export function groupHashOf(
  queryId: string,
  columns: readonly string[],
  rows: Pick<Change, "before" | "after">,
): string {
  return digest(`${queryId}\n${columns.map((column) => cell(rows.after ?? rows.before, column) ?? "null").join()}`);
}

export function differsIn(
  columns: readonly string[],
  { op, before, after }: Pick<Change, "op" | "before" | "after">,
): boolean {
  return op !== "u" || columns.some((column) => cell(before, column) !== cell(after, column));
}
