import { inbox, queries, routerId, subscriber } from "../rig.ts";

export const pythonKey = `drasi:intent:${inbox}`;

/** What a Python agent with the rig's names stores when it is subscribed to `parcels`. */
export function pythonIntents(changed = {}) {
  const catalog = Object.entries(queries).map(([query_id, query]) => ({ query_id, ...query }));
  const parcels = {
    query_id: "parcels",
    operations: ["u", "i"],
    instructions: "Ring the dépôt.",
    catalog_snapshot: { protocol_version: 1, router_id: routerId, queries: catalog },
    incarnation: "from-python",
    status: "active",
    last_outcome: { operation: "subscribe", outcome: "confirmed", error_category: null },
    ...changed,
  };
  return { format_version: 1, scope: { router_id: routerId, ...subscriber }, intents: { parcels } };
}
