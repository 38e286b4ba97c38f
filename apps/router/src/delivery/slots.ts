/** Bounds work in flight by its weight, first come first served. */
export class Slots {
  #free: number;
  #waiting: { readonly weight: number; admit(): void }[] = [];
  #next = 0;

  constructor(size: number) {
    this.#free = size;
  }

  /** Gives nothing to await when there is room, which is the usual case on the hot path. */
  take(weight: number): Promise<void> | undefined {
    if (this.#waiting.length > 0 || weight > this.#free) {
      return new Promise((admit) => this.#waiting.push({ weight, admit }));
    }
    this.#free -= weight;
    return undefined;
  }

  give(weight: number): void {
    this.#free += weight;
    for (
      let first = this.#waiting[this.#next];
      first && first.weight <= this.#free;
      first = this.#waiting[this.#next]
    ) {
      this.#free -= first.weight;
      first.admit();
      if (++this.#next * 2 < this.#waiting.length) continue;
      this.#waiting = this.#waiting.slice(this.#next);
      this.#next = 0;
    }
  }

  async run<Result>(weight: number, work: () => Promise<Result>): Promise<Result> {
    await this.take(weight);
    try {
      return await work();
    } finally {
      this.give(weight);
    }
  }
}
