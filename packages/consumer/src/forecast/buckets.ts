export const bucketsMax = 120;

const dayMs = 86_400_000;
const widthsMs = [
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1_000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60_000),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3_600_000),
];

export interface Buckets {
  readonly startAt: number;
  readonly bucketMs: number;
  readonly count: number;
}

/** The narrowest round width that covers both times with no more than `bucketsMax`. */
export function bucketsFor(firstAt: number, lastAt: number): Buckets {
  // The first bucket starts at a round time, which may take one more.
  const leastMs = (lastAt - firstAt) / (bucketsMax - 1);
  const bucketMs = widthsMs.find((widthMs) => widthMs >= leastMs) ?? Math.ceil(leastMs / dayMs) * dayMs;
  const startAt = Math.floor(firstAt / bucketMs) * bucketMs;
  return { startAt, bucketMs, count: Math.floor((lastAt - startAt) / bucketMs) + 1 };
}

export function countByBucket(times: readonly number[], { startAt, bucketMs, count }: Buckets): number[] {
  const counts = Array.from({ length: count }, () => 0);
  for (const at of times) {
    const index = Math.floor((at - startAt) / bucketMs);
    counts[index] = (counts[index] as number) + 1;
  }
  return counts;
}
