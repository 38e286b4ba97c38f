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
