import { decodeJson, encodeJson } from "@drasi-agent-router/contracts";
import { writtenKeyHash } from "@drasi-agent-router/runtime";
import { JsonScanner } from "../intake/json-scanner.ts";
import { intakeLimits } from "../intake/refusal.ts";

/**
 * For a row that has been checked and not parsed: what `rowKeyHash` gives with no secret, once the row is decoded with
 * `numbers: "value"`, as a handler's rows are. So 1.5 and 1.50 are one key.
 */
export function keyHashOfRow(row: string, columns: readonly string[]): string | undefined {
  const cells = new Map<string, string>();
  const scanner = new JsonScanner(Buffer.from(row));
  const { rowLevelsMax } = intakeLimits;
  scanner.pick(columns, rowLevelsMax, (name) => cells.set(name, byValue(scanner.text(rowLevelsMax))));
  return writtenKeyHash(
    "",
    columns.map((column) => cells.get(column)),
  );
}

function byValue(cell: string): string {
  return cell.startsWith('"') || !/\d[.eE]/.test(cell) ? cell : encodeJson(decodeJson(cell, { numbers: "value" }));
}

/** Rows by `keyHashOfRow`. Nothing makes a query's key unique, so a hash may have several. */
export class KeyIndex {
  readonly columns: readonly string[];
  /** A set for every key would double the memory. */
  readonly #rows = new Map<string, string | Set<string>>();

  constructor(columns: readonly string[]) {
    this.columns = columns;
  }

  get(keyHash: string | undefined): string | undefined {
    const held = keyHash === undefined ? undefined : this.#rows.get(keyHash);
    return typeof held === "object" ? held.values().next().value : held;
  }

  withKeyOf(row: string): string | undefined {
    return this.get(keyHashOfRow(row, this.columns));
  }

  add(row: string): void {
    const keyHash = keyHashOfRow(row, this.columns);
    if (keyHash === undefined) return;
    const held = this.#rows.get(keyHash) ?? row;
    if (typeof held === "object") held.add(row);
    else this.#rows.set(keyHash, held === row ? row : new Set([held, row]));
  }

  delete(row: string): void {
    const keyHash = keyHashOfRow(row, this.columns) ?? "";
    const held = this.#rows.get(keyHash);
    if (held === row || (typeof held === "object" && held.delete(row) && held.size === 0)) this.#rows.delete(keyHash);
  }
}
