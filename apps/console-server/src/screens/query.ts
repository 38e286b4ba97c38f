import { CallError, type HistoryPage, type RouterApi } from "@drasi-agent-router/admin";
import type { Handlers } from "../http/handlers.ts";
import { faultOf } from "../peers/fault.ts";
import type { TestChangeSender } from "../peers/test-changes.ts";
import { itemsPerPage, queryIn, type ScreenParts } from "./screen-parts.ts";

const historyReadsMax = 4;

export function queryHandlers(
  parts: ScreenParts,
  sendTestChange: TestChangeSender | undefined,
): Handlers<"query" | "queryRows" | "queryChanges" | "sendTestChange"> {
  const { monitor, router, clock } = parts;
  return {
    async query({ query_id, offset, limit = itemsPerPage }) {
      const snapshot = await monitor.snapshot();
      const query = queryIn(snapshot, query_id);
      const empty = { query, listeners: [], listener_count: query.rules, decisions: [] };
      if (snapshot.router.fault) return { ...empty, router_fault: snapshot.router.fault };
      try {
        const [{ listeners, listener_count }, { decisions }] = await Promise.all([
          router.listeners({ query_id, offset, limit }),
          router.decisions({ query_id, limit: itemsPerPage }),
        ]);
        const described = listeners.map((listener) => {
          const {
            health = "ok",
            presence = "unknown",
            waiting = 0,
          } = snapshot.agentsByName.get(listener.agent)?.summary ?? {};
          return { ...listener, health, presence, waiting };
        });
        return { query, router_fault: null, listeners: described, listener_count, decisions: decisions.toReversed() };
      } catch (error) {
        return { ...empty, router_fault: faultOf(error, clock.now()) };
      }
    },
    queryRows: ({ limit = itemsPerPage, ...page }) => router.rows({ ...page, limit }),
    queryChanges: ({ limit = itemsPerPage, ...page }) => latestChanges(router, { ...page, limit }),
    async sendTestChange(change) {
      if (!sendTestChange) {
        throw new CallError(409, { code: "not_embedded", message: "A test change can be sent only on embedded." });
      }
      if (!queryIn(await monitor.snapshot(), change.query_id).in_catalog) {
        throw new CallError(404, { code: "not_found", message: "The query's file is gone." });
      }
      return { event_id: await sendTestChange(change) };
    },
  };
}

/** Newest first. A page of history may come short, so this reads on for a few more. */
export async function latestChanges(
  router: ScreenParts["router"],
  request: RouterApi["history"]["request"] & { readonly limit: number },
): Promise<HistoryPage> {
  let page = await router.history({ ...request, newest_first: true });
  for (let reads = 1; reads < historyReadsMax && !page.is_last && page.changes.length < request.limit; reads++) {
    const limit = request.limit - page.changes.length;
    const next = await router.history({ ...request, limit, after: page.cursor, newest_first: true });
    page = { ...next, changes: [...page.changes, ...next.changes], has_gap: page.has_gap || next.has_gap };
  }
  return page;
}
