import { range } from "./rig.ts";

export const [minute, hour] = [60_000, 3_600_000];
export const rows = (count, from = 0) => range(count, from).map((id) => ({ id }));
export const idsIn = (wakes) => wakes.flatMap(({ changes }) => changes.map(({ after }) => after.id));
export const laneOf = async (agent, id = "parcels") => (await agent.status()).lanes.find((lane) => lane.queryId === id);
export const logged = (log, reason) => log.lines.filter(({ fields }) => fields.reason === reason);

/** Steps the clock until the journal has taken this many changes. */
export function admitted(r, agent, count) {
  return r.clock.until(async () => (await agent.status()).admitted >= count);
}

/** Sends `rounds` updates of each of `keys` rows, as one packed event a round. `n` counts a row's updates. */
export async function emitUpdates(r, { keys, rounds, queryId = "parcels" }) {
  for (const n of range(rounds)) {
    await r.emit({ queryId, updated: range(keys).map((id) => ({ before: { id, n }, after: { id, n: n + 1 } })) });
  }
}
