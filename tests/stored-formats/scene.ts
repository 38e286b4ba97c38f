import { packChanges, wrapPackedEvent } from "@drasi-agent-router/reaction";

// The names and rows in the samples. Changing one would part the tests from the samples.
export const routerId = "drasi/router";
export const subscriber = { namespace: "apps", app_id: "depot", agent_name: "Dispatcher" };
export const absent = { ...subscriber, agent_name: "Absent" };
export const queries = { parcels: { title: "Late parcels", description: "Parcels that are late." } };

/** Past the sizes at which a queue seals a segment and splits an item, and at which kept rows fill a page. */
export const notes = { short: "Zoë", segment: "s".repeat(17_000), parts: "p".repeat(263_000), page: "r".repeat(9000) };

export function packedEvent(sequence, rows) {
  const changes = rows.map((row) => ({ after: typeof row === "string" ? row : JSON.stringify(row) }));
  const json = packChanges({ queryId: "parcels", sequence, sourceTimeMs: sequence, changes });
  return wrapPackedEvent({ id: `e${sequence}`, queryId: "parcels", json });
}

export const sqlScene = {
  queries: { parcels: { ...queries.parcels, key: ["id"], sql: "SELECT id, note FROM parcels" } },
  setUp: `CREATE TABLE parcels (id, note); INSERT INTO parcels VALUES (1, '${notes.page}'), (2, '${notes.short}');`,
  update: "UPDATE parcels SET note = 'late' WHERE id = 2;",
};

/** The first row is long enough for a document of its own, and the others fill a node. */
export const historyScene = {
  queries: { parcels: { title: "Parcels", description: "D", key: ["id"], history: "7d" } },
  rows: [9_000, 6_000, 6_000, 6_000, 1].map((length, id) => ({ id, note: "é".padEnd(length, "x") })),
};
