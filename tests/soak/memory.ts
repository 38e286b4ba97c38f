/** Growth within this is taken for compiled code and work in flight. */
const allowance = { ratio: 1.1, MiB: 2 };

/** Node's flags for a process that prints the time and its live heap and buffers, after a full collection. */
export function heapProbe(everyMs: number): string[] {
  const sample = `gc(); const m = process.memoryUsage(); console.log("heap", Date.now(), m.heapUsed + m.external);`;
  const module = `setInterval(() => { ${sample} }, ${everyMs}).unref();`;
  return ["--expose-gc", "--import", `data:text/javascript,${encodeURIComponent(module)}`];
}

/**
 * Compares the least heap of the load's third fifth, by when a full run has filled every bounded cache, with the least
 * of its last fifth. A backlog raises some samples, and a leak raises them all.
 */
export function judgeHeap(lines: readonly string[], { fromMs, toMs }: { fromMs: number; toMs: number }) {
  const samples = lines.filter((line) => line.startsWith("heap ")).map((line) => line.split(" ").map(Number));
  const fifthsMiB = [0, 1, 2, 3, 4].map((fifth) => {
    const within = samples.filter(([, atMs]) => Math.floor((5 * (atMs - fromMs)) / (toMs - fromMs)) === fifth);
    return within.length > 0 ? Math.min(...within.map(([, , bytes]) => bytes)) / 2 ** 20 : Number.NaN;
  });
  return { fifthsMiB, isFlat: fifthsMiB[4] <= fifthsMiB[2] * allowance.ratio + allowance.MiB };
}
