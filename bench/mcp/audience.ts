import { connect } from "node:net";
import type { Scope } from "../../tests/support/scope.ts";

const endMark = Buffer.from('"last":true');
const carried = endMark.length - 1;

/** Streams on bare sockets that only look for each event's end, since a real client's work would hide a server's. */
export class Audience {
  readonly #scope: Scope;
  readonly #port: number;
  /** Shared by all. Each read lands after the last bytes of that socket's previous one. */
  readonly #buffer = Buffer.allocUnsafe(carried + 256 * 1024);
  #size = 0;
  #bytes = 0;
  #onEnd = (): void => {};

  constructor(scope: Scope, port: number) {
    this.#scope = scope;
    this.#port = port;
  }

  /** Resolves once the stream is open. */
  join(sessionId: string): Promise<void> {
    const buffer = this.#buffer;
    const tail = Buffer.alloc(carried);
    this.#size++;
    return new Promise((resolve, reject) => {
      let onOpen: (() => void) | undefined = resolve;
      const callback = (length: number): boolean => {
        onOpen?.();
        onOpen = undefined;
        this.#bytes += length;
        buffer.set(tail);
        buffer.copy(tail, 0, length, length + carried);
        if (buffer.subarray(0, carried + length).lastIndexOf(endMark) >= 0) this.#onEnd();
        return true;
      };
      const onread = { buffer: buffer.subarray(carried), callback };
      const socket = connect({ host: "127.0.0.1", port: this.#port, onread }).on("error", reject);
      this.#scope.defer(() => socket.destroy());
      socket.write(
        `GET / HTTP/1.1\r\nhost: localhost\r\naccept: text/event-stream\r\nmcp-session-id: ${sessionId}\r\n\r\n`,
      );
    });
  }

  /** Sends one event, of at least `bytes` for each client. Resolves with how long each waited for its end. */
  async hear(send: () => Promise<unknown>, bytes: number): Promise<number[]> {
    const waitsMs: number[] = [];
    const [startMs, bytesBefore] = [performance.now(), this.#bytes];
    const heard = new Promise<void>((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`Only ${waitsMs.length} clients heard the event.`)), 30_000);
      this.#onEnd = () => {
        if (waitsMs.push(performance.now() - startMs) < this.#size) return;
        clearTimeout(timer);
        resolve();
      };
    });
    await Promise.all([send(), heard]);
    if (this.#bytes - bytesBefore < bytes * this.#size) throw new Error("Clients missed part of the event.");
    return waitsMs;
  }
}
