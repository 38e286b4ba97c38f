import { type Clock, monotonicMs } from "@drasi-agent-router/runtime";

const ticksKept = 5;

/** Notices when the event loop stands still, by how late a regular timer fires. */
export class StallWatch {
  readonly #clock: Clock;
  readonly #periodMs: number;
  #tickedMs = 0;
  /** How late each of the latest ticks was. */
  #lateMs: number[] = [];
  #cancel: (() => void) | undefined;

  /** It remembers about the last `spanMs`. */
  constructor(clock: Clock, spanMs: number) {
    this.#clock = clock;
    this.#periodMs = spanMs / ticksKept;
  }

  /** The longest recent stall, one that has only just ended included. */
  get longestMs(): number {
    return this.#cancel ? Math.max(this.#lateNowMs(), ...this.#lateMs) : 0;
  }

  start(): void {
    if (!this.#cancel) this.#arm();
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
    this.#lateMs = [];
  }

  #arm(): void {
    this.#tickedMs = monotonicMs(this.#clock);
    this.#cancel = this.#clock.setTimer(this.#periodMs, () => {
      this.#lateMs = [this.#lateNowMs(), ...this.#lateMs].slice(0, ticksKept);
      this.#arm();
    });
  }

  #lateNowMs(): number {
    return Math.round(monotonicMs(this.#clock) - this.#tickedMs - this.#periodMs);
  }
}
