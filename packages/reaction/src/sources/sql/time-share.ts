const windowMs = 10_000;
/** A little under a fifth of the window, since the next read may be slower than those before it. */
const budgetMs = 1_900;
/** Spreads reads evenly, so that a busy query does not spend its budget at once and then stand still. */
const restPerRunMs = 4.5;

interface Run {
  readonly startMs: number;
  readonly endMs: number;
}

/** Keeps a query from running more than a fifth of any ten seconds or, if one run is longer than that, of its cycle. */
export class TimeShare {
  #runs: Run[] = [];

  record(run: Run): void {
    this.#runs = this.#runs.filter(({ endMs }) => endMs > run.endMs - windowMs).concat(run);
  }

  /** The next run is taken to be as long as the longest recent one. */
  earliestStartMs(): number {
    const last = this.#runs.at(-1);
    if (!last) return Number.NEGATIVE_INFINITY;
    const restedMs = last.endMs + restPerRunMs * (last.endMs - last.startMs);
    const expectedMs = this.#runs.reduce((longest, run) => Math.max(longest, run.endMs - run.startMs), 0);
    let leftMs = Math.max(0, budgetMs - expectedMs);
    for (const { startMs, endMs } of this.#runs.toReversed()) {
      // The window that ends with the next run may reach back this far, and no further.
      if (endMs - startMs > leftMs) return Math.max(restedMs, endMs - leftMs + windowMs - expectedMs);
      leftMs -= endMs - startMs;
    }
    return restedMs;
  }
}
