import { decodeJson, encodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import { type Change, sidesOf } from "../change.ts";

/** Kept as text, so that nobody who is handed a row can alter the cache. */
export interface HeldRow {
  readonly text: string;
  /** The same for equal rows, whatever the order of their columns or the spelling of their numbers. */
  readonly identity: string;
  /** Of the key's columns, or the identity where there is no key. */
  readonly key: string;
}

export interface RowChange {
  readonly before?: HeldRow | undefined;
  readonly after?: HeldRow | undefined;
}

function identityOf(value: unknown): string {
  const text = encodeJson(value, { sortKeys: true });
  return /\d[.eE]/.test(text) ? encodeJson(decodeJson(text, { numbers: "value" }), { sortKeys: true }) : text;
}

export function hold(row: JsonValue, columns: readonly string[]): HeldRow {
  const identity = identityOf(row);
  const hasKey = columns.length > 0 && columns.every((column) => Object.hasOwn(Object(row), column));
  const key = hasKey ? `key ${identityOf(columns.map((column) => Object(row)[column]))}` : identity;
  return { text: encodeJson(row), identity, key };
}

export function holdChange(change: Change, columns: readonly string[]): RowChange {
  const { before, after } = sidesOf(change);
  const held = (row: JsonValue | undefined): HeldRow | undefined => (row === undefined ? row : hold(row, columns));
  return { before: held(before), after: held(after) };
}

/** A query's rows. Equal rows may repeat, and so may keys. */
export class RowSet {
  readonly #byKey = new Map<string, HeldRow[]>();

  constructor(rows: readonly HeldRow[]) {
    for (const after of rows) this.apply({ after });
  }

  /** False if the row to take out was not there as given, which shows that something was missed. */
  apply({ before, after }: RowChange): boolean {
    let fits = true;
    if (before) {
      const held = this.#byKey.get(before.key) ?? [];
      const index = held.findLastIndex(({ identity }) => identity === before.identity);
      fits = index >= 0;
      held.splice(index, 1);
      if (held.length === 0 && after?.key !== before.key) this.#byKey.delete(before.key);
    }
    if (after && !this.#byKey.get(after.key)?.push(after)) this.#byKey.set(after.key, [after]);
    return fits;
  }

  rows(): JsonValue[] {
    return [...this.#byKey.values()].flat().map(({ text }) => decodeJson(text));
  }

  withKey(key: string): HeldRow | undefined {
    return this.#byKey.get(key)?.at(-1);
  }

  /** The changes that turn these rows into the target's. */
  *changesTo(target: RowSet): Generator<RowChange> {
    for (const key of new Set([...this.#byKey.keys(), ...target.#byKey.keys()])) {
      const [held, wanted] = [this.#byKey.get(key) ?? [], target.#byKey.get(key) ?? []];
      const [gone, come] = [without(held, wanted), without(wanted, held)];
      for (const before of gone) {
        // While its key has another row, a deletion would tell handlers that the key is gone.
        const survivor = key === before.identity ? undefined : wanted.at(-1);
        yield { before, after: come.pop() ?? survivor };
      }
      for (const after of come) yield { after };
    }
  }
}

function without(rows: readonly HeldRow[], taken: readonly HeldRow[]): HeldRow[] {
  const counts = new Map<string, number>();
  for (const { identity } of taken) counts.set(identity, (counts.get(identity) ?? 0) + 1);
  return rows.filter(({ identity }) => {
    const count = counts.get(identity) ?? 0;
    counts.set(identity, count - 1);
    return count <= 0;
  });
}
