import type { SeriesPoint } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { Chart } from "../../components/chart.tsx";
import { cost, count, duration } from "../../text/quantities.ts";

type Measure = Exclude<keyof SeriesPoint, "at">;

const barsMin = 18;

interface Card {
  readonly measure: Measure;
  readonly label: string;
  readonly color: string;
  readonly format: (value: number) => string;
  readonly note: string;
}

/** Changes, wakes and spend over time. Spend is in tokens where no handler reports a cost. */
export function Activity({ series: whole, stepMs }: { series: readonly SeriesPoint[]; stepMs: number }): VNode {
  // The charts begin with the first activity, so that a router which has just started has bars that can be read.
  const firstActive = whole.findIndex(({ changes, wakes }) => changes + wakes > 0);
  const series = whole.slice(Math.max(0, Math.min(firstActive, whole.length - barsMin)));
  const sum = (measure: Measure): number => series.reduce((total, point) => total + point[measure], 0);
  const [failed, tokens] = [sum("failed"), sum("tokens")];
  const isPriced = sum("cost") > 0 || tokens === 0;
  const cards: readonly Card[] = [
    { measure: "changes", label: "Changes", color: "--accent", format: count, note: "" },
    {
      measure: "wakes",
      label: "Wakes",
      color: "--teal",
      format: count,
      note: failed > 0 ? `${count(failed)} failed` : "",
    },
    isPriced
      ? {
          measure: "cost",
          label: "Cost",
          color: "--violet",
          format: cost,
          note: tokens > 0 ? `${count(tokens)} tokens` : "",
        }
      : { measure: "tokens", label: "Tokens", color: "--violet", format: count, note: "" },
  ];
  const times = series.map(({ at }) => at);
  return (
    <div class="activity">
      {cards.map(({ measure, label, color, format, note }) => (
        <section key={measure} class="panel" aria-label={label}>
          <div class="inline spread muted">
            <h2>{label}</h2>
            <span>
              last {duration(stepMs * series.length)}, in bars of {duration(stepMs)}
            </span>
          </div>
          <p class="total">
            <span class="figure">{format(sum(measure))}</span> <span class="muted">{note}</span>
          </p>
          <Chart
            summary={`${label} for each ${duration(stepMs)}, at most ${format(Math.max(0, ...series.map((point) => point[measure])))}`}
            times={times}
            series={[{ label, color, values: series.map((point) => point[measure]) }]}
            format={format}
            isWhole={measure !== "cost"}
            height={100}
          />
        </section>
      ))}
    </div>
  );
}
