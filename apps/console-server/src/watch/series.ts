import { bucketStart, type SeriesPoint } from "@drasi-agent-router/admin";

type Figures = Partial<SeriesPoint> & Pick<SeriesPoint, "at">;
type Point = { -readonly [Name in keyof SeriesPoint]: number };

export const pointsPerSeries = 90;

const pointAt = (at: number): Point => ({ at, changes: 0, wakes: 0, failed: 0, tokens: 0, cost: 0 });

/** Sums the buckets that fall in each step of time. */
export function sumBuckets(sources: Iterable<Iterable<Figures>>, stepMs: number): Map<number, SeriesPoint> {
  const points = new Map<number, Point>();
  for (const buckets of sources) {
    for (const { at: bucketAt, changes = 0, wakes = 0, failed = 0, tokens = 0, cost = 0 } of buckets) {
      const at = bucketStart(bucketAt, stepMs);
      const point = points.get(at) ?? pointAt(at);
      point.changes += changes;
      point.wakes += wakes;
      point.failed += failed;
      point.tokens += tokens;
      point.cost += cost;
      points.set(at, point);
    }
  }
  return points;
}

/** A point for every step, up to the one that holds `now`. */
export function seriesOf(buckets: Iterable<Figures>, { now, stepMs }: { now: number; stepMs: number }): SeriesPoint[] {
  const points = sumBuckets([buckets], stepMs);
  const first = bucketStart(now, stepMs) - (pointsPerSeries - 1) * stepMs;
  return Array.from(
    { length: pointsPerSeries },
    (_, step) => points.get(first + step * stepMs) ?? pointAt(first + step * stepMs),
  );
}
