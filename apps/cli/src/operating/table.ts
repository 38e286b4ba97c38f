import { asText, print, printNote } from "../terminal.ts";

type Cell = string | number | null | undefined;

/** One long cell pushes its own line out, and leaves the others readable. */
const columnWidthMax = 100;

/** `columns` gives each heading its cell. With no rows it prints `whenEmpty`, if there is one. */
export function printTable<Row>(
  rows: readonly Row[],
  columns: Readonly<Record<string, (row: Row) => Cell>>,
  whenEmpty?: string,
): void {
  if (rows.length === 0) return whenEmpty === undefined ? undefined : print(whenEmpty);
  const cellsOf = (row: Row): string[] => Object.values(columns).map((cell) => asText(`${cell(row) ?? ""}`) || "-");
  const lines = [Object.keys(columns), ...rows.map(cellsOf)];
  const widths = Object.keys(columns).map((_, column) =>
    lines.reduce((width, cells) => Math.max(width, Math.min(columnWidthMax, cells[column]?.length ?? 0)), 0),
  );
  for (const cells of lines)
    print(
      cells
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}

/** Such as "3 redriven, 1 failed". */
export function tally(results: readonly { readonly result: string }[]): string {
  const counts = new Map<string, number>();
  for (const { result } of results) counts.set(result, (counts.get(result) ?? 0) + 1);
  return [...counts].map(([result, count]) => `${count} ${result}`).join(", ");
}

export function printOutcome(summary: string, isDryRun: boolean | undefined): void {
  print(isDryRun ? `Dry run, nothing changed. It would be: ${summary}.` : `${summary}.`);
}

export function printProgress(verb: string, done: number, total?: number): void {
  printNote(`${verb} ${done}${total === undefined ? " so far" : ` of ${total}`}...`);
}
