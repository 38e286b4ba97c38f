import { setImmediate } from "node:timers/promises";
import { type Random, randomToken } from "@drasi-agent-router/runtime";
import type { Notice, Notices } from "../feed.ts";
import { changeFrames, type Frames, weightOf } from "./frames.ts";

/** Neither call may wait for the client. */
export interface Subscriber {
  send(frames: Frames): void;
  tellGap(queryId: string): void;
}

/** A long event goes out in runs of about this size, and sockets get a turn between them. */
const runBytesMax = 256 * 1024;

/** One query's subscribers, and the numbering of its notifications. */
export class Channel {
  readonly subscribers: Set<Subscriber> = new Set();
  stream: string;
  #index = 0;
  /** A gap that comes in the middle of a packed event is told after it. */
  #state: "idle" | "publishing" | "publishing_with_gap" = "idle";
  readonly #queryId: string;
  readonly #random: Random;

  constructor(queryId: string, random: Random) {
    this.#queryId = queryId;
    this.#random = random;
    this.stream = randomToken(random);
  }

  async publish({ changes, ...event }: Notices): Promise<void> {
    // The changes go uncounted, so a client that comes back must not take the next index for continuity.
    if (this.subscribers.size === 0) return this.gap();
    this.#state = "publishing";
    try {
      let [notices, bytes]: [Notice[], number] = [[], 0];
      for (const notice of changes) {
        if (bytes >= runBytesMax) {
          this.#send(event, notices, false);
          [notices, bytes] = [[], 0];
          await setImmediate();
        }
        notices.push(notice);
        bytes += weightOf(notice);
      }
      if (notices.length > 0) this.#send(event, notices, true);
    } catch (error) {
      this.gap();
      throw error;
    } finally {
      this.#finish();
    }
  }

  gap(): void {
    if (this.#state !== "idle") {
      this.#state = "publishing_with_gap";
      return;
    }
    this.stream = randomToken(this.#random);
    this.#index = 0;
    for (const subscriber of this.subscribers) subscriber.tellGap(this.#queryId);
  }

  #finish(): void {
    const hasGap = this.#state === "publishing_with_gap";
    this.#state = "idle";
    if (hasGap) this.gap();
  }

  #send(event: Omit<Notices, "changes">, notices: Notice[], endsEvent: boolean): void {
    const frames = changeFrames({ ...event, notices, stream: this.stream, firstIndex: this.#index, endsEvent });
    this.#index += notices.length;
    for (const subscriber of this.subscribers) subscriber.send(frames);
  }
}
