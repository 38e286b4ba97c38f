/** Bounds work in flight by its weight, first come first served. Work that waits is data, and not yet a promise. */
export class Slots<Work extends { readonly weight: number }> {
  readonly #start: (work: Work) => void;
  #free: number;
  #waiting: Work[] = [];
  #next = 0;
  #isAdmitting = false;

  /** `start` must not throw, and must see to it that `leave` is called. */
  constructor(size: number, start: (work: Work) => void) {
    this.#free = size;
    this.#start = start;
  }

  enter(work: Work): void {
    this.#waiting.push(work);
    this.#admit();
  }

  leave({ weight }: Work): void {
    this.#free += weight;
    this.#admit();
  }

  #admit(): void {
    // Work that leaves as soon as it starts would otherwise make this recurse once for each that waits.
    if (this.#isAdmitting) return;
    this.#isAdmitting = true;
    while (this.#next < this.#waiting.length) {
      const first = this.#waiting[this.#next] as Work;
      if (first.weight > this.#free) break;
      this.#free -= first.weight;
      if (++this.#next * 2 >= this.#waiting.length) {
        this.#waiting = this.#waiting.slice(this.#next);
        this.#next = 0;
      }
      this.#start(first);
    }
    this.#isAdmitting = false;
  }
}
