import { decodeJson, encodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import type { ChangeEvent } from "../intake/packed-event.ts";
import type { KeyIndex } from "./key-index.ts";

type Row = Record<string, JsonValue>;

/** Rows are JSON with sorted keys, so equal rows are equal text. */
export interface RowChange {
  readonly before?: string | undefined;
  readonly after?: string | undefined;
  /** For an aggregate, the values that it is grouped by. */
  readonly group?: string | undefined;
}

export interface Applied {
  /** For what was done. */
  readonly lines: string;
  /** Whether each row to take out was there. */
  readonly fits: boolean;
  /** Lines that put the rows back as they were. */
  readonly undo: readonly string[];
}

interface Results {
  addedResults: Row[];
  updatedResults: { before: Row | null; after: Row; grouping_keys?: JsonValue; groupingKeys?: JsonValue }[];
  deletedResults: Row[];
}

const textOf = (value: JsonValue): string => encodeJson(value, { sortKeys: true });

/** The same for texts that differ only in how their numbers are spelt, as `25.0` and `25` do. */
function identityOf(text: string): string {
  return /\d[.eE]/.test(text) ? textOf(decodeJson(text, { numbers: "value" })) : text;
}

export function changesOf(event: ChangeEvent): RowChange[] {
  const results = decodeJson(event.content.toString()) as unknown as Results;
  const updates = results.updatedResults.map(({ before, after, grouping_keys, groupingKeys }) => {
    const keys = grouping_keys ?? groupingKeys;
    const valueOf = (key: JsonValue): JsonValue =>
      typeof key === "string" && Object.hasOwn(after, key) ? (after[key] ?? null) : null;
    return {
      before: before ? textOf(before) : undefined,
      after: textOf(after),
      group: Array.isArray(keys) ? textOf(keys.map(valueOf)) : undefined,
    };
  });
  return [
    ...results.addedResults.map((row) => ({ after: textOf(row) })),
    ...updates,
    ...results.deletedResults.map((row) => ({ before: textOf(row) })),
  ];
}

/**
 * A query's rows. Plain rows are counted, since equal ones may repeat, and a removal that comes before its row counts
 * below zero. An aggregate has one row a group. Each alteration is a line of text, and the lines rebuild the set.
 */
export class RowSet {
  readonly #counts = new Map<string, number>();
  /** By identity, the counted rows that are spelt otherwise. */
  readonly #spellings = new Map<string, Set<string>>();
  readonly #groups = new Map<string, { row: string; sequence: string }>();
  readonly #groupOfRow = new Map<string, string>();
  /** About the length of `lines()`. */
  characters = 0;
  /** How many distinct rows were removed more often than they were added. */
  owed = 0;
  /** Whoever sets it has filled it. From then on it is kept up to date. */
  index: KeyIndex | undefined;

  /** An event that `isLate` leaves a group as a later one set it. */
  apply(changes: Iterable<RowChange>, sequence: string, isLate: boolean): Applied {
    let [lines, fits] = ["", true];
    const undo: string[] = [];
    const write = (line: string): void => {
      undo.push(this.#presentLine(line));
      this.replay(line);
      lines += `${line}\n`;
    };
    const count = (given: string, step: 1 | -1): void => {
      const row = (step < 0 || this.owed > 0 ? this.#counted(given, -step) : undefined) ?? given;
      const total = (this.#counts.get(row) ?? 0) + step;
      if (step < 0 && total < 0) fits = false;
      write(`${total}\t${row}`);
    };
    for (const { before, after, group } of changes) {
      if (group !== undefined) {
        const held = this.#groups.get(identityOf(group));
        if (!held && before && this.#counted(before, 1)) count(before, -1);
        if (!(held && isLate && BigInt(held.sequence) > BigInt(sequence))) write(`${sequence}\t${after}\t${group}`);
        continue;
      }
      const ended = before && this.#groups.size > 0 && this.#groupOfRow.get(identityOf(before));
      if (ended) write(`${sequence}\t\t${ended}`);
      else if (before) count(before, -1);
      if (after) count(after, 1);
    }
    return { lines, fits, undo: undo.reverse() };
  }

  /**
   * For a sender whose `before` need not be exact, gives each change as it fits the rows when its turn comes. With an
   * index, a row replaces the one that has its key. A row that is not there is not taken out.
   */
  *fitted(changes: Iterable<RowChange>): Generator<RowChange> {
    for (const change of changes) {
      if (change.group !== undefined) {
        yield change;
        continue;
      }
      const { before, after } = change;
      if (before) yield { before: this.#counted(before, 1) ?? this.index?.withKeyOf(before) ?? this.#grouped(before) };
      if (after) yield { before: this.index?.withKeyOf(after), after };
    }
  }

  /** A line is `count, row` or `sequence, row, group`, with tabs between, which JSON text never holds. */
  replay(line: string): void {
    const [number = "", row = "", group] = line.split("\t");
    if (group === undefined) this.#setCount(row, Number(number));
    else this.#setGroup(identityOf(group), row, number);
  }

  lines(): string {
    const counted = Array.from(this.#counts, ([row, count]) => `${count}\t${row}\n`);
    const grouped = Array.from(this.#groups, ([group, { row, sequence }]) => `${sequence}\t${row}\t${group}\n`);
    return counted.join("") + grouped.join("");
  }

  *rows(): Generator<string> {
    for (const [row, count] of this.#counts) for (let copy = 0; copy < count; copy++) yield row;
    for (const { row } of this.#groups.values()) yield row;
  }

  /** The line for the same row or group, as that stands. */
  #presentLine(line: string): string {
    const [, row = "", group] = line.split("\t");
    if (group === undefined) return `${this.#counts.get(row) ?? 0}\t${row}`;
    const held = this.#groups.get(identityOf(group));
    return `${held?.sequence ?? ""}\t${held?.row ?? ""}\t${group}`;
  }

  #grouped(row: string): string | undefined {
    return this.#groups.size > 0 && this.#groupOfRow.has(identityOf(row)) ? row : undefined;
  }

  /** The spelling of the row whose count has this sign, the given one for choice. */
  #counted(row: string, sign: number): string | undefined {
    const hasSign = (spelling: string): boolean => Math.sign(this.#counts.get(spelling) ?? 0) === sign;
    if (hasSign(row)) return row;
    const identity = identityOf(row);
    return [identity, ...(this.#spellings.get(identity) ?? [])].find(hasSign);
  }

  #setCount(row: string, count: number): void {
    const held = this.#counts.get(row) ?? 0;
    this.owed += Number(count < 0) - Number(held < 0);
    this.characters += (Number(count !== 0) - Number(held !== 0)) * (row.length + 3);
    if (count === 0) this.#counts.delete(row);
    else this.#counts.set((row = ownCopy(row)), count);
    if (count > 0) this.index?.add(row);
    else this.index?.delete(row);
    const identity = identityOf(row);
    if (identity === row) return;
    const spellings = this.#spellings.get(identity) ?? new Set();
    if (count === 0) spellings.delete(row);
    else spellings.add(row);
    if (spellings.size === 0) this.#spellings.delete(identity);
    else this.#spellings.set(identity, spellings);
  }

  #setGroup(group: string, row: string, sequence: string): void {
    const held = this.#groups.get(group);
    if (held) {
      this.index?.delete(held.row);
      this.#groupOfRow.delete(identityOf(held.row));
      this.characters -= held.row.length + held.sequence.length + group.length + 3;
    }
    if (row === "") return void this.#groups.delete(group);
    [group, row] = [ownCopy(group), ownCopy(row)];
    this.#groups.set(group, { row, sequence: ownCopy(sequence) });
    this.index?.add(row);
    this.#groupOfRow.set(identityOf(row), group);
    this.characters += row.length + sequence.length + group.length + 3;
  }
}

/** V8 keeps all of a long string alive for as long as one slice of it is. */
function ownCopy(text: string): string {
  return Buffer.from(text).toString();
}
