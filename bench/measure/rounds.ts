/**
 * Gives each contender a turn in every round, starting with another each time, so that a slow spell of the machine
 * falls on all of them. Returns each one's results, by round.
 */
export async function interleave<Name extends string, Result>(
  rounds: number,
  contenders: Record<Name, () => Promise<Result>>,
): Promise<Record<Name, Result[]>> {
  const names = Object.keys(contenders) as Name[];
  const results = Object.fromEntries(names.map((name) => [name, [] as Result[]])) as Record<Name, Result[]>;
  for (let round = 0; round < rounds; round++) {
    const first = round % names.length;
    for (const name of [...names.slice(first), ...names.slice(0, first)]) results[name].push(await contenders[name]());
  }
  return results;
}

export async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

/** Does the work again and again, at least once, and returns the milliseconds that each time took. */
export async function repeatFor(durationMs: number, work: () => Promise<unknown>): Promise<number[]> {
  const endMs = performance.now() + durationMs;
  const timesMs: number[] = [];
  do timesMs.push(await timeMs(work));
  while (performance.now() < endMs);
  return timesMs;
}
