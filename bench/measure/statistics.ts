export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** By nearest rank, so with under a hundred values the 99th is the largest. */
export function percentile(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((values.length * rank) / 100) - 1] ?? Number.NaN;
}

export function median(values: readonly number[]): number {
  return percentile(values, 50);
}

/** Compares within each round, which cancels a drift in the machine's speed. */
export function medianRatio(values: readonly number[], baselines: readonly number[]): number {
  return median(values.map((value, round) => value / (baselines[round] ?? Number.NaN)));
}
