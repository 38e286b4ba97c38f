import type { Handlers } from "../http/handlers.ts";
import { pointsPerSeries, seriesOf } from "../watch/series.ts";
import { pageOf, type ScreenParts } from "./screen-parts.ts";

const spansMs = { "15m": 900_000, "1h": 3_600_000 } as const;

export function overviewHandlers({ monitor, clock }: ScreenParts): Handlers<"overview" | "agents" | "queries"> {
  return {
    async overview({ span = "15m" }) {
      const { router, isComplete, totals, troubles, queries, agents, buckets } = await monitor.snapshot();
      const [now, stepMs] = [clock.now(), spansMs[span] / pointsPerSeries];
      return {
        now,
        is_complete: isComplete,
        router_id: router.status?.router_id ?? null,
        router_fault: router.fault ?? null,
        totals,
        troubles: pageOf(troubles, {}),
        trouble_count: troubles.length,
        queries: pageOf(queries, {}),
        query_count: queries.length,
        agents: pageOf(agents, {}),
        agent_count: agents.length,
        series: seriesOf(buckets, { now, stepMs }),
        step_ms: stepMs,
      };
    },
    async agents({ search, ...paging }) {
      const found = matching((await monitor.snapshot()).agents, search, ({ agent }) => agent);
      return { agents: pageOf(found, paging), agent_count: found.length };
    },
    async queries({ search, ...paging }) {
      const found = matching(
        (await monitor.snapshot()).queries,
        search,
        (each) => `${each.query_id}\n${each.title ?? ""}`,
      );
      return { queries: pageOf(found, paging), query_count: found.length };
    },
  };
}

function matching<Item>(
  items: readonly Item[],
  search: string | undefined,
  textOf: (item: Item) => string,
): readonly Item[] {
  const wanted = search?.trim().toLowerCase();
  return wanted ? items.filter((item) => textOf(item).toLowerCase().includes(wanted)) : items;
}
