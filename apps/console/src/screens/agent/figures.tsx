import type { AgentView } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { Stat } from "../../components/layout.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { cost, count, counted, duration } from "../../text/quantities.ts";

const dayMs = 86_400_000;

/** What waits, what has been done, and what is left of each budget. */
export function Figures({ view: { summary, status, pacing, spend, inbox } }: { view: AgentView }): VNode {
  const oldestAt = status?.oldest_at ?? inbox?.oldest_at ?? null;
  const spendPeriodMs = spend?.periodMs ?? dayMs;
  const left = status?.spend?.left;
  return (
    <dl class="stats">
      <Stat label="Changes waiting" value={count(summary.waiting)}>
        {summary.waiting > 0 && oldestAt !== null && (
          <>
            The oldest came <RelativeTime at={oldestAt} />
          </>
        )}
      </Stat>
      {status && (
        <>
          <Stat label="Changes handled" value={count(status.counts.handled ?? 0)}>
            {count(status.counts.filtered ?? 0)} filtered · {count(status.counts.merged ?? 0)} merged
            {status.waits > 0 && ` · ${counted(status.waits, "open wait")}`}
          </Stat>
          <Stat label="Wakes in the last hour" value={count(summary.wakes)}>
            {summary.tokens + summary.cost > 0 && `${count(summary.tokens)} tokens · cost ${cost(summary.cost)}`}
          </Stat>
        </>
      )}
      {status && pacing && (
        <Budget label="Wakes left" left={status.wakes_left} cap={pacing.wakesMax} periodMs={pacing.wakesPeriodMs} />
      )}
      <Budget label="Cost left" left={left?.cost} cap={spend?.costMax} periodMs={spendPeriodMs} format={cost} />
      <Budget label="Tokens left" left={left?.tokens} cap={spend?.tokensMax} periodMs={spendPeriodMs} />
    </dl>
  );
}

interface BudgetProps {
  readonly label: string;
  readonly left: number | undefined;
  readonly cap: number | undefined;
  readonly periodMs: number;
  readonly format?: (value: number) => string;
}

function Budget({ label, left, cap, periodMs, format = count }: BudgetProps): VNode | null {
  if (left === undefined || cap === undefined) return null;
  const share = cap > 0 ? Math.min(1, left / cap) : 0;
  return (
    <Stat label={label} value={format(left)}>
      of {format(cap)} in any {duration(periodMs)}
      <span class={`gauge ${share < 0.1 ? "warn" : "info"}`}>
        <span style={{ width: `${100 * share}%` }} />
      </span>
    </Stat>
  );
}
