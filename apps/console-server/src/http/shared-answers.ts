import { type Clock, monotonicMs } from "@drasi-agent-router/runtime";

const sharedMs = 1_000;
const answersMax = 100;

interface Shared<Answer> {
  readonly answer: Promise<Answer>;
  /** Infinite while it is being worked out. */
  staleAt: number;
}

/** Lets consoles that show the same screen share one answer for a second. */
export class SharedAnswers<Answer> {
  readonly #clock: Clock;
  readonly #answers = new Map<string, Shared<Answer>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get(key: string, make: () => Promise<Answer>): Promise<Answer> {
    const now = monotonicMs(this.#clock);
    for (const [each, { staleAt }] of this.#answers) if (staleAt <= now) this.#answers.delete(each);
    const known = this.#answers.get(key);
    if (known) return known.answer;
    const shared: Shared<Answer> = { answer: make(), staleAt: Number.POSITIVE_INFINITY };
    if (this.#answers.size < answersMax) this.#answers.set(key, shared);
    shared.answer.then(
      () => (shared.staleAt = monotonicMs(this.#clock) + sharedMs),
      () => (shared.staleAt = Number.NEGATIVE_INFINITY),
    );
    return shared.answer;
  }

  /** After an action, so that whoever took it sees its effect. */
  clear(): void {
    this.#answers.clear();
  }
}
