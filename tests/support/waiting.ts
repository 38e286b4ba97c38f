import { hour } from "./scheduling.ts";
import { tableRig } from "./table-rig.ts";

export const subscriptions = { parcels: { key: ["id"], operations: ["i"] }, vans: { key: ["id"], wakes: false } };
export const forVan = (id, more) => ({ queryId: "vans", key: { id }, timeoutMs: hour, ...more });
export const waitForEach = (more) => (wake) =>
  Promise.all(wake.changes.map(({ after }) => wake.wait(forVan(after.id, more))));
export const outcomesOf = (r) => r.resumes.map(({ outcome }) => outcome);

export async function started(options, { hasRows = false } = {}) {
  const r = await tableRig({ hasRows });
  const settings = { subscriptions, onResume() {}, ...options };
  return { r, settings, agent: await r.start(settings) };
}
