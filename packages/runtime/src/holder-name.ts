import { hostname } from "node:os";
import { type Random, randomToken } from "./ports/clock.ts";

/** A name for the holder of a lease, by which another process on this machine can tell that it has died. */
export function newHolderName(random: Random): string {
  return `${hostname()} ${process.pid} ${randomToken(random)}`;
}

/**
 * Lets a restarted process skip the wait for its old lease. It can be wrong between containers that share a host name,
 * so use it only where two holders at once lose nothing.
 */
export function holderHasDied(holder: string): boolean {
  const [host, pid] = holder.split(" ");
  try {
    // Signal 0 only asks whether the process exists.
    if (host === hostname()) process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
