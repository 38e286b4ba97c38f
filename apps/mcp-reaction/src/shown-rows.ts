import type { SourceRows } from "@drasi-agent-router/reaction";
import type { Clock } from "@drasi-agent-router/runtime";
import type { Rows } from "./feed.ts";
import type { Presenter } from "./presenter.ts";

interface Latest {
  readonly presenter: Presenter;
  readonly source: readonly string[];
  readonly rows: Rows;
  readonly cancelExpiry: () => void;
}

/** Long enough for a crowd of clients that read after one gap, or for the next page of a tool's read. */
const keptForMs = 10_000;

/**
 * One query's rows as clients see them. Redacting or tagging makes new text of a row, so each read would otherwise
 * have its own copy of the result. Here a row that the last read had keeps its text, and an equal result its object.
 */
export class ShownRows {
  readonly #clock: Clock;
  #latest: Latest | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of({ rows: source, sequence }: SourceRows, presenter: Presenter): Rows {
    const latest = this.#latest?.presenter === presenter ? this.#latest : undefined;
    const texts = latest ? textsAfter(latest, source) : source.map((row) => presenter.row(row));
    const rows = texts === latest?.rows.texts && sequence === latest.rows.sequence ? latest.rows : { texts, sequence };
    this.clear();
    this.#latest = { presenter, source, rows, cancelExpiry: this.#clock.setTimer(keptForMs, () => this.clear()) };
    return rows;
  }

  clear(): void {
    this.#latest?.cancelExpiry();
    this.#latest = undefined;
  }
}

function textsAfter({ presenter, source: earlier, rows: { texts } }: Latest, source: readonly string[]): Rows["texts"] {
  if (source.length === earlier.length && source.every((row, index) => row === earlier[index])) return texts;
  if (!presenter.rewritesRows) return source.map((row) => presenter.row(row));
  const known = new Map(earlier.map((row, index) => [row, texts[index]]));
  return source.map((row) => known.get(row) ?? presenter.row(row));
}
