import { setImmediate } from "node:timers/promises";
import type { Clock } from "../ports/clock.ts";

export interface UntilOptions {
  /** Of the clock's own time. The default is ten minutes. */
  readonly withinMs?: number;
}

export interface ManualClock extends Clock {
  monotonic(): number;
  /** Sets the time of day forward, or back if `ms` is negative. Timers and `monotonic` are not affected. */
  stepTimeOfDay(ms: number): void;
  /** Fires the timers that fall due, in order, and lets promise work settle after each. */
  advance(ms: number): Promise<void>;
  /** Lets promise work settle, and fires no timer. */
  settle(): Promise<void>;
  /** Steps from timer to timer until the promise settles, and gives its outcome. Throws if the time runs out. */
  until<T>(promise: Promise<T>, options?: UntilOptions): Promise<T>;
  /** Steps from timer to timer until the condition holds. Throws if the time runs out. */
  until(condition: () => unknown, options?: UntilOptions): Promise<void>;
  /** How many timers are waiting. */
  timerCount(): number;
}

interface Timer {
  readonly dueMs: number;
  readonly callback: () => void;
}

export function manualClock(startMs: number = Date.UTC(2026, 0, 1)): ManualClock {
  /** Starts at 0, so that code which takes it for the time of day goes visibly wrong. */
  let elapsedMs = 0;
  let timeOfDayAtStartMs = startMs;
  /** Soonest last; of two due together, the one set first is later in the list. */
  const timers: Timer[] = [];
  const settle = (): Promise<void> => setImmediate();

  function fireNext(limitMs: number): boolean {
    const timer = timers.at(-1);
    if (!timer || timer.dueMs > limitMs) return false;
    timers.pop();
    elapsedMs = Math.max(elapsedMs, timer.dueMs);
    timer.callback();
    return true;
  }

  async function until(goal: Promise<unknown> | (() => unknown), options: UntilOptions = {}): Promise<unknown> {
    const { withinMs = 600_000 } = options;
    const limitMs = elapsedMs + withinMs;
    let isSettled = false;
    if (typeof goal !== "function") void Promise.allSettled([goal]).then(() => (isSettled = true));
    do {
      await settle();
      if (isSettled) return goal;
      if (typeof goal === "function" && (await goal())) return undefined;
    } while (fireNext(limitMs));
    throw new Error(`It did not happen within ${withinMs} ms of the clock's time.`);
  }

  return {
    now: () => timeOfDayAtStartMs + elapsedMs,
    monotonic: () => elapsedMs,
    stepTimeOfDay: (ms) => void (timeOfDayAtStartMs += ms),
    setTimer(delayMs, callback) {
      const timer = { dueMs: elapsedMs + Math.ceil(Math.max(0, delayMs)), callback };
      timers.splice(timers.findLastIndex(({ dueMs }) => dueMs > timer.dueMs) + 1, 0, timer);
      return () => {
        const index = timers.lastIndexOf(timer);
        if (index >= 0) timers.splice(index, 1);
      };
    },
    async advance(ms) {
      const limitMs = elapsedMs + Math.ceil(ms);
      do await settle();
      while (fireNext(limitMs));
      elapsedMs = Math.max(elapsedMs, limitMs);
    },
    settle,
    until: until as ManualClock["until"],
    timerCount: () => timers.length,
  };
}
