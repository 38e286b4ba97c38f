export interface StoredValue {
  readonly value: string;
  /** Opaque. Differs after every put to a key that is never deleted. */
  readonly version: string;
}

/** Looks across keys, which only some stores can. Versions are those that `get` gives. */
export interface StateIndex {
  /** The keys that begin with the prefix. */
  list(prefix: string): Promise<[key: string, version: string][]>;
  /** In the order of the keys, with null for one that is missing. No value is read. */
  versions(keys: readonly string[]): Promise<(string | null)[]>;
}

/** The three single-key operations that every store has. Each call settles within the backend's own timeout. */
export interface StateStore {
  /**
   * A value that another program stored as JSON comes back as its JSON text. To find one, some of Dapr's stores need
   * the `metadata` with which it was saved. Other stores ignore that.
   */
  get(key: string, metadata?: Readonly<Record<string, string>>): Promise<StoredValue | undefined>;
  /**
   * Stores an ASCII string if the key's version is `ifVersion`, or if the key is missing and that is `undefined`.
   * A rejection says nothing of the cause: the write may have lost a race, taken effect, or be yet to take effect.
   */
  put(key: string, value: string, ifVersion: string | undefined): Promise<void>;
  /** Deleting a missing key succeeds. */
  delete(key: string): Promise<void>;
}
