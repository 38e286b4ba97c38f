export const sqlLimits: {
  readonly resultRowsMax: number;
  readonly resultBytesMax: number;
  readonly rowBytesMax: number;
  readonly readsAtOnceMax: number;
  readonly quickReadMs: number;
} = {
  resultRowsMax: 200_000,
  resultBytesMax: 128 * 1024 * 1024,
  // An update holds two rows, and must fit in one packed event.
  rowBytesMax: 15 * 1024 * 1024,
  readsAtOnceMax: 4,
  // The last of those reads is kept for queries that finish within this time.
  quickReadMs: 250,
};
