import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { timeText } from "./time.tsx";

export interface Series {
  readonly label: string;
  /** The name of a CSS custom property. */
  readonly color: string;
  readonly values: readonly number[];
}

interface ChartProps {
  /** What a screen reader says in place of the picture. */
  readonly summary: string;
  /** The start of each bucket, in milliseconds. */
  readonly times: readonly number[];
  readonly series: readonly Series[];
  readonly format: (value: number) => string;
  /** Whether the values are counts, whose axis has no fractions. */
  readonly isWhole?: boolean;
  readonly height?: number;
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const wholeSteps = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const styleOf = (name: string): string => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** Amounts over time. The line beneath gives the values under the pointer. */
export function Chart(props: ChartProps): VNode {
  const { summary, times, series, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [pointed, setPointed] = useState<number | undefined>(undefined);

  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const options = optionsOf(props, element.clientWidth, setPointed);
    const chart = (plot.current = new uPlot(options, dataOf(props), element));
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: options.height }));
    const redraw = (): void => chart.redraw(true, true);
    observer.observe(element);
    darkScheme.addEventListener("change", redraw);
    return () => {
      darkScheme.removeEventListener("change", redraw);
      observer.disconnect();
      chart.destroy();
    };
  }, [series.length]);
  useEffect(() => plot.current?.setData(dataOf(props)), [times, series]);

  const pointedAt = pointed === undefined ? undefined : times[pointed];
  return (
    <div class="chart">
      <div ref={holder} role="img" aria-label={summary} />
      <p class="legend" aria-hidden="true">
        {pointedAt !== undefined && <span>{timeText(pointedAt)}</span>}
        {series.map(({ label, color, values }) =>
          series.length === 1 && pointed === undefined ? null : (
            <span key={label}>
              <i style={{ background: `var(${color})` }} /> {label}{" "}
              {pointed !== undefined && <b>{format(values[pointed] ?? 0)}</b>}
            </span>
          ),
        )}
      </p>
    </div>
  );
}

function dataOf({ times, series }: ChartProps): uPlot.AlignedData {
  return [times.map((at) => at / 1_000), ...series.map(({ values }) => [...values])];
}

/** Leaves room for the first and the last bar. */
function padded(first: number, last: number, barCount: number): uPlot.Range.MinMax {
  const step = (last - first) / (barCount - 1) || 1;
  return [first - step / 2, last + step / 2];
}

function optionsOf(props: ChartProps, width: number, onPoint: (index: number | undefined) => void): uPlot.Options {
  const { series, format, isWhole = false, height = 110 } = props;
  const axis = { stroke: () => styleOf("--muted"), font: `11px ${styleOf("--sans")}`, ticks: { show: false }, gap: 4 };
  const timeLabels: uPlot.Axis.Values = (_plot, seconds, _axis, _space, stepSeconds) => {
    const timeStyle = stepSeconds < 60 ? "medium" : "short";
    const parts: Intl.DateTimeFormatOptions =
      stepSeconds < 86_400 ? { timeStyle, hourCycle: "h23" } : { month: "short", day: "numeric" };
    return seconds.map((second) => new Date(second * 1_000).toLocaleString(undefined, parts));
  };
  return {
    width,
    height,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { range: ({ data: [times] }, first, last) => padded(first, last, times.length) },
      y: { range: (_plot, _least, most) => [0, most > 0 ? most * 1.1 : 1] },
    },
    axes: [
      { ...axis, size: 22, space: 80, grid: { show: false }, values: timeLabels },
      {
        ...axis,
        size: 40,
        space: 28,
        grid: { stroke: () => styleOf("--line"), width: 1 },
        values: (_plot, values) => values.map(format),
        ...(isWhole && { incrs: wholeSteps }),
      },
    ],
    series: [
      {},
      ...series.map(({ color }, place) => ({
        // Of two series, one stands on each side of its time.
        paths: uPlot.paths.bars?.({ size: [0.8 / series.length, 24], align: series.length === 1 ? 0 : place ? 1 : -1 }),
        fill: () => styleOf(color),
        width: 0,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
  };
}
