import { holderHasDied, newHolderName } from "../../holder-name.ts";
import type { Connection } from "./connection.ts";

/** How long a topic waits for a reader that has stalled, or that has died where we cannot see it. */
const leaseMs = 5000;
const renewalMs = 1000;

const select = "SELECT holder, until_ms FROM readers WHERE topic = ?";
const store = "INSERT OR REPLACE INTO readers (topic, holder, until_ms) VALUES (?, ?, ?)";
const remove = "DELETE FROM readers WHERE topic = ? AND holder = ?";

/**
 * The right to read one topic. One process has it at a time, so that nothing overtakes the messages that a killed
 * process held. Its times are times of day, since processes share no other clock.
 */
export class TopicLease {
  readonly #topic: string;
  readonly #holder = newHolderName(Math.random);
  #renewedMs: number | undefined;

  constructor(topic: string) {
    this.#topic = topic;
  }

  /** Takes or renews the lease, and says whether this process has it. It lapses unless this is called again. */
  hold(sql: Connection, nowMs: number): boolean {
    const ageMs = nowMs - (this.#renewedMs ?? Number.NEGATIVE_INFINITY);
    if (ageMs >= 0 && ageMs < renewalMs) return true;
    // Read first, so that a standby process does not take the write lock.
    if (this.#nextHolder(sql, nowMs) === undefined) return false;
    const isHeld = sql.transaction(() => {
      const holder = this.#nextHolder(sql, nowMs);
      if (holder !== undefined) sql.run(store, this.#topic, holder, nowMs + leaseMs);
      return holder === this.#holder;
    });
    if (isHeld) this.#renewedMs = nowMs;
    return isHeld;
  }

  release(sql: Connection): void {
    if (this.#renewedMs !== undefined) sql.run(remove, this.#topic, this.#holder);
    this.#renewedMs = undefined;
  }

  /** The holder whose lease should be written with a new end time, if any. */
  #nextHolder(sql: Connection, nowMs: number): string | undefined {
    const [lease] = sql.rows<{ holder: string; until_ms: number }>(select, this.#topic);
    if (!lease || lease.holder === this.#holder) return this.#holder;
    if (lease.until_ms <= nowMs || holderHasDied(lease.holder)) return this.#holder;
    // The clock has stepped back. A holder that is alive gets the time to renew.
    return lease.until_ms > nowMs + leaseMs + renewalMs ? lease.holder : undefined;
  }
}
