export interface Clock {
  /** Milliseconds since the Unix epoch. */
  now(): number;
  /** Milliseconds from any fixed moment, which never step when the time of day is set. */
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

const stepsBack = new WeakMap<Clock, { lastMs: number; totalMs: number }>();

/** For measuring a delay inside one process. It never goes back, even for a clock that has only `now`. */
export function monotonicMs(clock: Clock): number {
  if (clock.monotonic) return clock.monotonic();
  const nowMs = clock.now();
  const steps = stepsBack.get(clock) ?? { lastMs: nowMs, totalMs: 0 };
  steps.totalMs += Math.max(0, steps.lastMs - nowMs);
  steps.lastMs = nowMs;
  stepsBack.set(clock, steps);
  return nowMs + steps.totalMs;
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
