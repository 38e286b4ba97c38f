import { holesThrough, type Run } from "../journal/ledger.ts";

/** The wait for one run's holes up to a number. Later holes have their wait when these have closed. */
export interface WatchedHoles extends Pick<Run, "token" | "queryId" | "incarnation"> {
  readonly through: number;
  readonly noticedAt: number;
  readonly waitedMs: number;
}

/**
 * Decides when a missing delivery can no longer be on its way. A broker may take up to the delay to offer one again, and
 * may then put it behind all that it has by that time. So the wait starts again whenever a delivery from before then
 * arrives, and ends only once the backlog has been read and the delay has passed.
 */
export class HoleWatch {
  readonly #delayMs: number;
  /** By run. */
  #watched = new Map<string, WatchedHoles>();
  #highest = new Map<string, number>();
  /** When the oldest delivery that has arrived since the last update was routed. */
  #oldestRoutedAt = Number.POSITIVE_INFINITY;

  constructor(delayMs: number) {
    this.#delayMs = delayMs;
  }

  get isIdle(): boolean {
    return this.#watched.size === 0;
  }

  arrived(routedAt: number): void {
    this.#oldestRoutedAt = Math.min(this.#oldestRoutedAt, routedAt);
  }

  /** Deliveries may have been held back, so the time so far does not count. */
  startAgain(): void {
    this.arrived(Number.NEGATIVE_INFINITY);
  }

  update(runs: readonly Run[], { now, waitedMs }: { now: number; waitedMs: number }): void {
    // A run that has moved on shows what is arriving at other replicas.
    for (const { token, highest, last } of runs)
      if (last && highest !== this.#highest.get(token)) this.arrived(last[2]);
    this.#highest = new Map(runs.map(({ token, highest }) => [token, highest]));
    const watched = new Map<string, WatchedHoles>();
    for (const run of runs) {
      const { token, queryId, incarnation, confirmed } = run;
      const known = this.#watched.get(token);
      if (known && holesThrough(run, known.through).length > 0) {
        const mayBeBehind = this.#oldestRoutedAt < known.noticedAt + this.#delayMs;
        watched.set(token, { ...known, waitedMs: mayBeBehind ? 0 : known.waitedMs + waitedMs });
      } else if (holesThrough(run, confirmed).length > 0) {
        watched.set(token, { token, queryId, incarnation, through: confirmed, noticedAt: now, waitedMs: 0 });
      }
    }
    this.#watched = watched;
    this.#oldestRoutedAt = Number.POSITIVE_INFINITY;
  }

  due(): WatchedHoles[] {
    return [...this.#watched.values()].filter(({ waitedMs }) => waitedMs >= this.#delayMs);
  }
}
