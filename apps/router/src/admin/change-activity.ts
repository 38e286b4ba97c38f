import { activity, bucketStart, type ChangeBucket } from "@drasi-agent-router/admin";

/** How many changes this process routed in the last hour. */
export class ChangeActivity {
  /** Oldest first. */
  readonly #buckets: { readonly at: number; changes: number }[] = [];

  count(changes: number, now: number): void {
    const [at, last] = [bucketStart(now), this.#buckets.at(-1)];
    if (last?.at === at) last.changes += changes;
    else if (this.#buckets.push({ at, changes }) > activity.keptMs / activity.bucketMs + 1) this.#buckets.shift();
  }

  buckets(now: number): ChangeBucket[] {
    return this.#buckets.filter(({ at }) => at >= bucketStart(now - activity.keptMs));
  }
}
