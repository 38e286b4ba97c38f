export interface Clock {
  /** Milliseconds since the Unix epoch. */
  now(): number;
  /** Milliseconds from any fixed moment, which never step when the time of day is set. Without it, `now` serves. */
  monotonic?(): number;
  /** Calls back once, no sooner than `delayMs` from now. Returns a function that cancels the call. */
  setTimer(delayMs: number, callback: () => void): () => void;
}

/** A number from 0 up to, but not including, 1. */
export type Random = () => number;

const timerDelayMsMax = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  setTimer(delayMs, callback) {
    // Node fires a longer timer at once, so a long wait is made of several.
    const arm = (leftMs: number): NodeJS.Timeout =>
      leftMs > timerDelayMsMax
        ? setTimeout(() => (timer = arm(leftMs - timerDelayMsMax)), timerDelayMsMax)
        : setTimeout(callback, leftMs);
    let timer = arm(delayMs);
    return () => clearTimeout(timer);
  },
};

/** For measuring a delay inside one process. */
export function monotonicMs(clock: Clock): number {
  return clock.monotonic?.() ?? clock.now();
}

/** Resolves after the delay, or as soon as the signal aborts. Never rejects. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const done = (): void => {
      cancel();
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const cancel = clock.setTimer(delayMs, done);
    signal?.addEventListener("abort", done);
  });
}

/** 96 random bits as 24 hex digits. */
export function randomToken(random: Random): string {
  const word = (): string => `00000000${Math.floor(random() * 2 ** 32).toString(16)}`.slice(-8);
  return word() + word() + word();
}

export interface Backoff {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** The wait after the given number of failures in a row: doubling, capped, and jittered down by up to half. */
export function backoffMs(backoff: Backoff, failures: number, random: Random): number {
  const fullMs = Math.min(backoff.maxMs, backoff.initialMs * 2 ** Math.max(0, failures - 1));
  return Math.ceil(fullMs * (1 - random() / 2));
}
