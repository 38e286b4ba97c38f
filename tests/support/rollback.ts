/**
 * Resolves with a function that puts a memory world's store back as it is now, as a fail-over to a lagging replica does.
 * Only keys that pass `isAffected` go back, so that one world can stand for two stores.
 */
export async function snapshot({ state }, isAffected = (_key: string) => true) {
  const keys = () => state.keys().filter(isAffected);
  const then = new Map(await Promise.all(keys().map(async (key) => [key, await state.get(key)])));
  return () => replace(state, keys(), then);
}

export function emptyStore({ state }, isAffected = (_key: string) => true) {
  return replace(state, state.keys().filter(isAffected), new Map());
}

/** The memory store acts at once, so no process sees it half changed. */
async function replace(state, keys, values) {
  const deletes = keys.map((key) => state.delete(key));
  const puts = Array.from(values, ([key, { value }]) => state.put(key, value, undefined));
  await Promise.all([...deletes, ...puts]);
}

export const isRouterKey = (key: string) => key.startsWith("drasi-agent-router:");
export const isAgentKey = (key: string) => key.startsWith("drasi-agent:");

/** The documents that a recording logger was told have gone back. */
export function rollbacksIn(log) {
  return log.lines.filter(({ fields }) => fields.reason === "store_rollback").map(({ fields }) => fields.document);
}
