import { readFileSync } from "node:fs";

/** A `Child`, or `process`. Its figures come from Linux's /proc. */
export interface Measured {
  readonly pid: number | undefined;
}

const tickMs = 10;

/** User and system time so far, of all threads, in steps of 10 ms. */
export function cpuMs({ pid }: Measured): number {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  const [user, system] = stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 14);
  return (Number(user) + Number(system)) * tickMs;
}

/** The most that has been resident since the process began. */
export function peakMiB({ pid }: Measured): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** All that it has passed to `write` and its kin so far: to files, and also to sockets and pipes. */
export function writtenKiB({ pid }: Measured): number {
  return Number(/wchar:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))?.[1]) / 1024;
}

export interface Cost {
  readonly ms: number;
  readonly cpuMs: number;
}

/** What the work takes in this process, by the clock and in user and system time. */
export async function costOf(work: () => unknown): Promise<Cost> {
  const [startMs, before] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(before);
  return { ms: performance.now() - startMs, cpuMs: (user + system) / 1000 };
}

/** Of this process, which must run with `--expose-gc`. Typed arrays and buffers count. */
export function liveBytes(): number {
  // The memory of a buffer is given back only by the collection after the one that finds it dead.
  for (let count = 0; count < 2; count++) gc?.();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
