export type Cell = string | number | undefined;
export type Target = { readonly atLeast: number } | { readonly atMost: number };

/** Prints Markdown, so that figures go into the docs as they are. */
export class Report {
  readonly #targets: { Target: string; Measured: number; Wanted: string; Result: "met" | "MISSED" }[] = [];

  /** The first row's names are the columns. */
  table(title: string, rows: readonly Record<string, Cell>[]): void {
    const columns = Object.keys(rows[0] ?? {});
    const cells = [columns, ...rows.map((row) => columns.map((column) => show(row[column])))];
    const widths = columns.map((_, at) => Math.max(...cells.map((line) => line[at]?.length ?? 0)));
    const lines = cells.map((line) => `| ${line.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(" | ")} |`);
    lines.splice(1, 0, `|${widths.map((width) => "-".repeat(width + 2)).join("|")}|`);
    console.log(`\n${title}\n\n${lines.join("\n")}`);
  }

  target(name: string, measured: number, target: Target): void {
    const [isMet, wanted] =
      "atLeast" in target
        ? [measured >= target.atLeast, `≥ ${show(target.atLeast)}`]
        : [measured <= target.atMost, `≤ ${show(target.atMost)}`];
    this.#targets.push({ Target: name, Measured: measured, Wanted: wanted, Result: isMet ? "met" : "MISSED" });
  }

  /** Prints the targets, and returns whether all were met. */
  finish(): boolean {
    if (this.#targets.length > 0) this.table("## Targets", this.#targets);
    return this.#targets.every(({ Result }) => Result === "met");
  }
}

function show(cell: Cell): string {
  return typeof cell === "number" ? cell.toLocaleString("en", { maximumSignificantDigits: 3 }) : (cell ?? "–");
}
