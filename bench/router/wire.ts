import { connect, type Socket } from "node:net";

export function httpPost(path: string, body: string): Buffer {
  const headers = `host: localhost\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  return Buffer.from(`POST ${path} HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
}

/** Ready-made requests on a bare socket, since an HTTP client's own work would hide some of a sender's. */
export class Wire {
  readonly #socket: Socket;
  #unread = "";
  #waiting: { answers: number; resolve(body: string): void; reject(error: Error): void } | undefined;

  constructor(port: number) {
    const buffer = Buffer.allocUnsafe(16 * 1024);
    const callback = (length: number): boolean => {
      this.#read(buffer.toString("latin1", 0, length));
      return true;
    };
    this.#socket = connect({ host: "127.0.0.1", port, noDelay: true, onread: { buffer, callback } });
    this.#socket.on("error", (error) => this.#waiting?.reject(error));
    this.#socket.on("close", () => this.#waiting?.reject(new Error(`Port ${port} closed the connection.`)));
  }

  /** `requests` holds `count` of them. Resolves with the last answer's body, and rejects unless each is a 2xx. */
  send(requests: Buffer, count = 1): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#waiting = { answers: count, resolve, reject };
      this.#socket.write(requests, (error) => error && reject(error));
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #read(text: string): void {
    this.#unread += text;
    while (this.#waiting) {
      const bodyAt = this.#unread.indexOf("\r\n\r\n") + 4;
      if (bodyAt < 4) return;
      const head = this.#unread.slice(0, bodyAt);
      if (!head.startsWith("HTTP/1.1 2")) return this.#waiting.reject(new Error(this.#unread));
      const end = bodyAt + Number(/content-length: (\d+)/i.exec(head)?.[1] ?? 0);
      if (this.#unread.length < end) return;
      if (--this.#waiting.answers === 0) this.#waiting.resolve(this.#unread.slice(bodyAt, end));
      this.#unread = this.#unread.slice(end);
    }
  }
}
