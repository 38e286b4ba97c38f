import { StorageError } from "../../errors.ts";
import type { StateStore, StoredValue } from "../../ports/state.ts";

export class MemoryStore implements StateStore {
  readonly #values = new Map<string, StoredValue>();
  #writes = 0;

  async get(key: string): Promise<StoredValue | undefined> {
    return this.#values.get(key);
  }

  async put(key: string, value: string, ifVersion: string | undefined): Promise<void> {
    if (this.#values.get(key)?.version !== ifVersion) throw new StorageError("unavailable", "The write lost a race.");
    this.#values.set(key, { value, version: String(++this.#writes) });
  }

  async delete(key: string): Promise<void> {
    this.#values.delete(key);
  }

  keys(): string[] {
    return [...this.#values.keys()].sort();
  }
}
