import {
  type AdminRoute,
  argumentsOf,
  deadLetterRoutes,
  guarded,
  metricsPage,
  type Route,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { nameOf } from "../context.ts";
import { pythonDocument, readPythonIntents } from "../subscriptions/python-intents.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { Lifecycle } from "../lifecycle.ts";
import type { AgentParts } from "../parts.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import { explain } from "./explain.ts";
import type { DeadLetterAdmin } from "./dead-letter-admin.ts";
import { importIntents, resubscribe } from "./restoring.ts";
import { metricSourceOf, overviewOf, setPaused } from "./status.ts";

export interface AdminParts extends AgentParts {
  readonly subscriptions: Subscriptions;
  readonly letters: DeadLetterAdmin;
  readonly lifecycle: Lifecycle;
}

const explaining = z.strictObject({
  query_id: z.string().min(1),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  event_ids: z.array(z.string()).optional(),
});
const importing = z.strictObject({ document: z.unknown(), dry_run: z.boolean().default(false) });

/** Who can reach the user's server is not known, so it is never taken to be local. */
export function adminRoutes(parts: AdminParts, token: string | undefined): Route[] {
  // Where there is a token, the guard lets no caller through without it.
  const looking = lookingRoutes(parts, { showsWhere: token !== undefined });
  const routes = [...looking, ...changingRoutes(parts), ...deadLetterRoutes(parts.letters.desk)];
  const source = metricSourceOf(parts);
  return [
    ...guarded(routes, { token, isLocal: false, log: parts.context.log }),
    { method: "GET", path: "/metrics", handle: () => metricsPage(source ? [source] : []) },
  ];
}

function lookingRoutes(parts: AdminParts, { showsWhere }: { showsWhere: boolean }): AdminRoute[] {
  const { context } = parts;
  const agent = nameOf(context);
  return [
    {
      method: "GET",
      path: "/admin/status",
      isOpen: true,
      async answer() {
        const { now, status, oldestAt = null, intents } = await overviewOf(parts);
        const { wakesLeft, deadLetters, ...rest } = status;
        const subscriptions = intents.map(({ queryId, operations, status, isFixed, handling }) => {
          const {
            key = null,
            changed = null,
            where = null,
          } = { ...parts.settings.queries.get(queryId), ...defined(handling) };
          // A where may quote a row's values.
          const filters = { key, changed, has_where: where !== null, where: showsWhere ? where : null };
          return { query_id: queryId, operations, status, fixed: isFixed, ...filters };
        });
        const names = { agent, router_id: context.routerId, topic_name: context.inbox };
        return {
          ...names,
          now,
          ...rest,
          oldest_at: oldestAt,
          wakes_left: wakesLeft,
          dead_letters: deadLetters.count,
          subscriptions,
        };
      },
    },
    {
      method: "POST",
      path: "/admin/explain",
      isOpen: true,
      async answer(request) {
        const { query_id, key, event_ids: eventIds } = argumentsOf(request, explaining);
        const { changes, unknownBefore, ...why } = await explain(parts, { queryId: query_id, key, eventIds });
        const listed = changes.map(({ eventId, ...change }) => ({ ...change, event_id: eventId }));
        return { query_id, agent, ...why, changes: listed, unknown_before: unknownBefore };
      },
    },
    {
      method: "GET",
      path: "/admin/export",
      isOpen: false,
      async answer(_request, audit) {
        const intents = await parts.lifecycle.whileRunning(() => parts.intents.fresh());
        audit({ count: intents.size });
        return pythonDocument(context, [...intents.values()]);
      },
    },
  ];
}

function changingRoutes(parts: AdminParts): AdminRoute[] {
  const changing = { method: "POST", isOpen: false } as const;
  const pausing =
    (paused: boolean): AdminRoute["answer"] =>
    async (_request, audit) => {
      await setPaused(parts, paused);
      audit({ paused });
      return { paused };
    };
  const listed = (results: { queryId: string }[]): object => ({
    results: results.map(({ queryId, ...result }) => ({ query_id: queryId, ...result })),
  });
  return [
    { ...changing, path: "/admin/pause", answer: pausing(true) },
    { ...changing, path: "/admin/resume", answer: pausing(false) },
    {
      ...changing,
      path: "/admin/resubscribe",
      async answer(_request, audit) {
        const results = await parts.lifecycle.whileRunning(() => resubscribe(parts));
        audit({ count: results.length });
        return listed(results);
      },
    },
    {
      ...changing,
      path: "/admin/import",
      bodyBytesMax: 16 * 1024 * 1024,
      async answer(request, audit) {
        const { document, dry_run } = argumentsOf(request, importing);
        const wanted = readPythonIntents(parts.context, document);
        const results = await parts.lifecycle.whileRunning(() => importIntents(parts, wanted, dry_run));
        if (!dry_run) audit({ count: results.filter(({ result }) => /^(created|updated)$/.test(result)).length });
        return listed(results);
      },
    },
  ];
}
