/** The grain and the reach of `/admin/activity`. */
export const activity = { bucketMs: 10_000, keptMs: 3_600_000 } as const;

export function bucketStart(at: number, bucketMs: number = activity.bucketMs): number {
  return Math.floor(at / bucketMs) * bucketMs;
}
