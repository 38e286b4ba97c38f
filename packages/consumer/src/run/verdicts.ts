/** Throw it from a handler to have the wake run again after a wait, with no attempt used: for a provider's 429. */
export class RetryAfter extends Error {
  override readonly name: string = "RetryAfter";
  readonly delayMs: number;

  constructor(delayMs: number) {
    super("The wake asked to be run again later.");
    // A missing or unreadable Retry-After header should not make a wake spin, or wait for ever.
    this.delayMs = Number.isFinite(delayMs) ? Math.max(0, delayMs) : 60_000;
  }
}

/** Throw it from a handler when no retry can help. The reason is kept in the dead letter, and is never logged. */
export class GiveUp extends Error {
  override readonly name: string = "GiveUp";
  readonly reason: string;

  constructor(reason: string) {
    super("The wake gave up.");
    this.reason = reason;
  }
}
