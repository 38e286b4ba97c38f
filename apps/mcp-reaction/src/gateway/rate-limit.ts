import type { Clock } from "@drasi-agent-router/runtime";
import { Refusal } from "./refusal.ts";
import type { GatewaySettings } from "./settings.ts";

/** A leaky bucket for each caller. */
export class RateLimit {
  readonly #buckets = new Map<string, { readonly level: number; readonly atMs: number }>();
  readonly #clock: Clock;
  readonly #settings: GatewaySettings;

  constructor(clock: Clock, settings: GatewaySettings) {
    this.#clock = clock;
    this.#settings = settings;
  }

  /** Throws a `Refusal`, which costs the caller nothing. */
  charge(caller: string, requests: number): void {
    const { requestsPerSecond, requestBurstMax } = this.#settings;
    const level = this.#level(caller) + requests;
    if (level > requestBurstMax) {
      throw new Refusal("rate_limit", `Too many requests: the limit is ${requestsPerSecond} a second.`);
    }
    this.#buckets.set(caller, { level, atMs: this.#clock.now() });
  }

  forgetIdle(): void {
    for (const caller of this.#buckets.keys()) if (this.#level(caller) === 0) this.#buckets.delete(caller);
  }

  #level(caller: string): number {
    const bucket = this.#buckets.get(caller);
    if (!bucket) return 0;
    const elapsedMs = Math.max(0, this.#clock.now() - bucket.atMs);
    return Math.max(0, bucket.level - (elapsedMs * this.#settings.requestsPerSecond) / 1000);
  }
}
