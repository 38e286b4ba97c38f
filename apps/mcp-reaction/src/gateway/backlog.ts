import type { Frames } from "./frames.ts";

/** One session's frames, in order: the latest that were sent, kept for a resume, and then those that wait. */
export class Backlog {
  waitingBytes = 0;
  #frames: (Frames | undefined)[] = [];
  #oldest = 0;
  #next = 0;
  #sentBytes = 0;
  readonly #replayBytesMax: number;

  constructor(replayBytesMax: number) {
    this.#replayBytesMax = replayBytesMax;
  }

  get hasSent(): boolean {
    return this.#next > 0;
  }

  add(frames: Frames): void {
    this.#frames.push(frames);
    this.waitingBytes += frames.weight;
  }

  /** The first that waits, which then counts as sent. */
  take(): Frames | undefined {
    if (this.#next === this.#frames.length) return undefined;
    const frames = this.#frames[this.#next++] as Frames;
    this.waitingBytes -= frames.weight;
    this.#sentBytes += frames.weight;
    // The last one stays whatever its size, so a client that missed nothing can always resume.
    while (this.#sentBytes > this.#replayBytesMax && this.#oldest < this.#next - 1) this.#dropOldest();
    if (this.#oldest > 64 && this.#oldest * 2 > this.#frames.length) {
      this.#frames = this.#frames.slice(this.#oldest);
      this.#next -= this.#oldest;
      this.#oldest = 0;
    }
    return frames;
  }

  /** Removes those that wait and match, and returns them. */
  drop(matches: (frames: Frames) => boolean): Frames[] {
    const waiting = this.#frames.splice(this.#next) as Frames[];
    this.waitingBytes = 0;
    for (const frames of waiting) if (!matches(frames)) this.add(frames);
    return waiting.filter(matches);
  }

  /** Lets go of the latest sent frames that match and of all before them, so that a resume from there gets gaps. */
  dropSent(matches: (frames: Frames) => boolean): void {
    const latest = this.#frames.findLastIndex((frames, at) => at < this.#next && frames && matches(frames));
    while (this.#oldest <= latest) this.#dropOldest();
  }

  /** Finds the latest sent frames for which `find` gives something, and makes all that followed them wait again. */
  rewind<T>(find: (frames: Frames) => T | undefined): T | undefined {
    for (let at = this.#next - 1, bytes = 0; at >= this.#oldest; at--) {
      const frames = this.#frames[at] as Frames;
      const found = find(frames);
      if (found !== undefined) {
        this.#next = at + 1;
        this.#sentBytes -= bytes;
        this.waitingBytes += bytes;
        return found;
      }
      bytes += frames.weight;
    }
    return undefined;
  }

  #dropOldest(): void {
    this.#sentBytes -= (this.#frames[this.#oldest] as Frames).weight;
    this.#frames[this.#oldest++] = undefined;
  }
}
