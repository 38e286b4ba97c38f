import { connect, type Socket } from "node:net";
import { type SidecarAnswer, type SidecarError, timedOut, unreachable } from "./sidecar.ts";

/** Bodies this short are sent whole before a sidecar can refuse them. */
export const shortPostCharactersMax: number = 16 * 1024;

const idleConnectionsMax = 1_024;
const answerCharactersMax = 16 * 1024;
/** Also the longest that a finished post keeps the process alive. */
const watchMsMax = 100;
const noContent: SidecarAnswer = { status: 204, rawHeaders: [], chunks: [] };
const success = /^HTTP\/1\.1 204(?: |\r\n)/;
const closing = /^connection: *close/im;
/** Shared, because a read is copied out before the next can happen. */
const readBuffer = Buffer.allocUnsafe(4_096);

interface Post {
  readonly timeoutMs: number;
  readonly deadlineMs: number;
  resolve(answer: SidecarAnswer): void;
  reject(error: SidecarError): void;
}

interface Connection {
  readonly socket: Socket;
  post: Post | undefined;
  received: string;
}

/**
 * Posts whose success is a 204, at half of an HTTP client's cost, which is most of a router's work for a one-row
 * event. Only a 204, which has no body, keeps its connection. Any other answer is read until the connection ends,
 * so nothing here needs to know how HTTP frames a body. A post has a connection to itself, and holds up no other.
 */
export class ShortPosts {
  readonly #origin: URL;
  readonly #headers: string;
  readonly #open = new Set<Connection>();
  readonly #idle: Connection[] = [];
  /** One timer watches every post, so that none has to set and clear its own. */
  #watch: { readonly timer: NodeJS.Timeout; readonly atMs: number } | undefined;

  constructor(origin: string, headers: Readonly<Record<string, string>>) {
    this.#origin = new URL(origin);
    const lines = Object.entries({ host: this.#origin.host, ...headers }).map(([name, value]) => `${name}: ${value}`);
    this.#headers = ` HTTP/1.1\r\n${lines.join("\r\n")}\r\ncontent-length: `;
  }

  /** `path` must be percent-encoded. An answer's body is left in its framing. Rejects only with a `SidecarError`. */
  send(path: string, body: string, timeoutMs: number): Promise<SidecarAnswer> {
    return new Promise((resolve, reject) => {
      let connection = this.#idle.pop();
      while (connection && !connection.socket.writable) connection = this.#idle.pop();
      connection ??= this.#connect();
      const deadlineMs = performance.now() + timeoutMs;
      connection.post = { resolve, reject, timeoutMs, deadlineMs };
      this.#watchFor(deadlineMs);
      connection.socket.write(`POST ${path}${this.#headers}${Buffer.byteLength(body)}\r\n\r\n${body}`);
    });
  }

  /** Posts in flight finish. A later one connects again. */
  close(): void {
    for (const { socket } of this.#idle.splice(0)) socket.destroy();
  }

  #watchFor(deadlineMs: number): void {
    if (this.#watch && this.#watch.atMs <= deadlineMs) return;
    clearTimeout(this.#watch?.timer);
    const nowMs = performance.now();
    const atMs = Math.min(deadlineMs, nowMs + watchMsMax);
    this.#watch = { atMs, timer: setTimeout(() => this.#giveUpOnLatePosts(), Math.max(1, atMs - nowMs)) };
  }

  #giveUpOnLatePosts(): void {
    this.#watch = undefined;
    const nowMs = performance.now();
    for (const connection of this.#open) {
      const { post } = connection;
      if (post && post.deadlineMs > nowMs) this.#watchFor(post.deadlineMs);
      else if (post) giveUp(connection, post.timeoutMs);
    }
  }

  #connect(): Connection {
    const callback = (length: number): boolean => {
      this.#receive(connection, readBuffer.toString("latin1", 0, length));
      return true;
    };
    const { hostname: host, port, origin } = this.#origin;
    const socket = connect({ host, port: Number(port || 80), noDelay: true, onread: { buffer: readBuffer, callback } });
    const connection: Connection = { socket, post: undefined, received: "" };
    this.#open.add(connection);
    let cause = "closed";
    socket.on("error", (error: NodeJS.ErrnoException) => (cause = error.code ?? error.name));
    socket.on("close", () => {
      this.#open.delete(connection);
      const answer = answerIn(connection.received);
      if (answer) finish(connection)?.resolve(answer);
      else finish(connection)?.reject(unreachable(origin, cause));
    });
    // The watch keeps the process alive while there is a post, and an idle connection should not.
    socket.unref();
    return connection;
  }

  #receive(connection: Connection, text: string): void {
    const { socket } = connection;
    const received = (connection.received += text);
    if (!connection.post || received.length > answerCharactersMax) return void socket.destroy();
    const headEnd = received.indexOf("\r\n\r\n");
    if (headEnd < 0) return;
    if (!success.test(received) || headEnd + 4 < received.length) return void socket.end();
    finish(connection)?.resolve(noContent);
    if (this.#idle.length === idleConnectionsMax || closing.test(received)) socket.destroy();
    else this.#idle.push(connection);
  }
}

function finish(connection: Connection): Post | undefined {
  const { post } = connection;
  connection.post = undefined;
  connection.received = "";
  return post;
}

function giveUp(connection: Connection, timeoutMs: number): void {
  if (!answerIn(connection.received)) finish(connection)?.reject(timedOut(timeoutMs));
  connection.socket.destroy();
}

function answerIn(received: string): SidecarAnswer | undefined {
  const [, status, body = ""] = /^HTTP\/1\.[01] ([2-5]\d\d)(?= |\r\n).*?\r\n\r\n(.*)/s.exec(received) ?? [];
  return status ? { status: Number(status), rawHeaders: [], chunks: [Buffer.from(body, "latin1")] } : undefined;
}
