import type { ServerResponse } from "node:http";
import type { Clock } from "@drasi-agent-router/runtime";

export const heartbeat = ": heartbeat\n\n";

export interface EventStreamOptions {
  readonly response: ServerResponse;
  readonly clock: Clock;
  /** When the token that opened it expires. */
  readonly expiresAtMs: number | undefined;
  onDrain(): void;
  /** Called once, and never from the constructor. */
  onEnd(reason: string): void;
}

/** An open SSE response. */
export class EventStream {
  /** Set while the client is not taking what was written. */
  blockedSinceMs: number | undefined;
  #options: EventStreamOptions | undefined;
  #expiry: { readonly atMs: number; cancel(): void } | undefined;

  constructor(options: EventStreamOptions) {
    const { response, expiresAtMs } = options;
    this.#options = options;
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-cache, no-transform",
      "x-accel-buffering": "no",
    });
    response.on("drain", () => {
      this.blockedSinceMs = undefined;
      this.#options?.onDrain();
    });
    response.on("close", () => this.end("disconnected"));
    // The client may have left while its token was being checked.
    if (response.destroyed) queueMicrotask(() => this.end("disconnected"));
    this.expireBy(expiresAtMs);
  }

  /** Can only bring its end nearer. */
  expireBy(atMs: number | undefined): void {
    const clock = this.#options?.clock;
    if (!clock || atMs === undefined || atMs >= (this.#expiry?.atMs ?? Number.POSITIVE_INFINITY)) return;
    this.#expiry?.cancel();
    this.#expiry = { atMs, cancel: clock.setTimer(atMs - clock.now(), () => this.end("token_expired")) };
  }

  write(bytes: Uint8Array | string): void {
    const options = this.#options;
    if (options && !options.response.write(bytes)) this.blockedSinceMs ??= options.clock.now();
  }

  end(reason: string): void {
    const options = this.#options;
    if (!options) return;
    this.#options = undefined;
    this.#expiry?.cancel();
    // A polite end would wait for a client that is not reading.
    if (this.blockedSinceMs === undefined) options.response.end();
    else options.response.destroy();
    options.onEnd(reason);
  }
}
