import { type AdminRoute, DeadLetterAdmin, deadLetterRoutes } from "@drasi-agent-router/admin";
import { historyAdminRoutes, type SqlSource } from "@drasi-agent-router/reaction";
import type { CurrentRows } from "../rows/current-rows.ts";
import { browseRoutes } from "./browse-routes.ts";
import { insightRoutes } from "./insight-routes.ts";
import { letterBoxes } from "./letter-boxes.ts";
import type { RouterParts } from "./router-parts.ts";
import { ruleRoutes } from "./rule-routes.ts";
import { subscriberRoutes } from "./subscriber-routes.ts";

export function adminRoutesOf(
  parts: RouterParts,
  sources: { sql: SqlSource; rows: CurrentRows },
  { restrictCallers }: { restrictCallers: boolean },
): AdminRoute[] {
  return [
    ...ruleRoutes(parts, { restrictCallers }),
    ...insightRoutes(parts, sources),
    ...browseRoutes(parts, sources.rows),
    ...subscriberRoutes(parts),
    ...historyAdminRoutes({
      histories: parts.history.histories,
      hasQuery: (id) => parts.catalog.has(id),
      keyOf: (id) => parts.catalog.get(id)?.key,
    }),
    ...deadLetterRoutes(new DeadLetterAdmin(() => letterBoxes(parts), parts.backend.clock)),
  ];
}
