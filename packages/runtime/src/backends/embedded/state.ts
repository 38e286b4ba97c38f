import { StorageError } from "../../errors.ts";
import type { StateIndex, StateStore, StoredValue } from "../../ports/state.ts";
import type { DatabaseFile } from "./database.ts";

const select = "SELECT value, CAST(version AS TEXT) AS version FROM state WHERE key = ?";
const create = "INSERT INTO state (key, version, value) VALUES (?, 1, ?) ON CONFLICT DO NOTHING";
const replace = "UPDATE state SET version = version + 1, value = ? WHERE key = ? AND CAST(version AS TEXT) = ?";
// Each gives one row of JSON, since the driver takes longer to hand over a row than SQLite takes to find it.
const withPrefix = `SELECT json_group_array(json_array(key, CAST(version AS TEXT))) AS found
  FROM state WHERE key >= ?1 AND key < ?1 || char(1114111)`;
const versionsOf = `SELECT json_group_array((SELECT CAST(version AS TEXT) FROM state WHERE state.key = wanted.value)) AS found
  FROM json_each(?) AS wanted`;

export function embeddedStateIndex(file: DatabaseFile): StateIndex {
  const find = <Found>(statement: string, argument: string): Promise<Found[]> =>
    file.use((sql) => JSON.parse(sql.rows<{ found: string }>(statement, argument)[0]?.found ?? "[]"));
  return { list: (prefix) => find(withPrefix, prefix), versions: (keys) => find(versionsOf, JSON.stringify(keys)) };
}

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
