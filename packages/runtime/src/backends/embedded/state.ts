import { StorageError } from "../../errors.ts";
import type { StateStore, StoredValue } from "../../ports/state.ts";
import type { DatabaseFile } from "./database.ts";

const select = "SELECT value, CAST(version AS TEXT) AS version FROM state WHERE key = ?";
const create = "INSERT INTO state (key, version, value) VALUES (?, 1, ?) ON CONFLICT DO NOTHING";
const replace = "UPDATE state SET version = version + 1, value = ? WHERE key = ? AND CAST(version AS TEXT) = ?";

export function embeddedState(file: DatabaseFile): StateStore {
  return {
    get: (key) => file.use((sql) => sql.rows<StoredValue>(select, key)[0]),
    async put(key, value, ifVersion) {
      const changed = await file.use((sql) =>
        ifVersion === undefined ? sql.run(create, key, value) : sql.run(replace, value, key, ifVersion),
      );
      if (changed === 0) throw new StorageError("unavailable", "The write lost a race.");
    },
    delete: (key) => file.use((sql) => void sql.run("DELETE FROM state WHERE key = ?", key)),
  };
}
