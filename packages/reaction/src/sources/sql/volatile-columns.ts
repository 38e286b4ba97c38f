import type { CurrentRows } from "../../rows/keyed-rows.ts";
import { type Difference, differingColumns } from "./comparison.ts";

const readsInARow = 3;
const rowsSampled = 100;

/** Notices a column, such as `now() - created_at`, that differs in most rows on every read. */
export class VolatileColumns {
  #streaks = new Map<string, number>();
  readonly #reported = new Set<string>();

  /** Takes each read's difference from `lastRows`. Gives a column only the first time that it is found. */
  note(difference: Difference, lastRows: CurrentRows): string[] {
    const columns = mostlyChanged(difference, lastRows);
    this.#streaks = new Map(columns.map((name) => [name, (this.#streaks.get(name) ?? 0) + 1]));
    const found = columns.filter((name) => this.#streaks.get(name) === readsInARow && !this.#reported.has(name));
    for (const name of found) this.#reported.add(name);
    return found;
  }
}

function mostlyChanged({ changed, stayed, shape }: Difference, lastRows: CurrentRows): string[] {
  const updates = changed.filter(([key, row]) => row !== undefined && lastRows.get(key) !== undefined);
  if (updates.length <= stayed / 2) return [];
  const compared = shape.columns.filter((name) => !shape.ignored.includes(name));
  const sample = updates
    .slice(0, rowsSampled)
    .map(([key, row]) => differingColumns(lastRows.get(key) as string, row as string, compared));
  const shareOf = (name: string): number => sample.filter((names) => names.includes(name)).length / sample.length;
  return compared.filter((name) => shareOf(name) * updates.length > stayed / 2);
}
