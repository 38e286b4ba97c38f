import { type Dispatcher, Pool } from "undici";
import { CodedError } from "../../errors.ts";

export interface SidecarRequest {
  readonly method: "GET" | "POST" | "DELETE";
  readonly path: string;
  readonly body?: string;
}

export interface SidecarAnswer {
  readonly status: number;
  /** Names and values in turn. */
  readonly rawHeaders: readonly Buffer[];
  readonly chunks: readonly Buffer[];
}

export class SidecarError extends CodedError<"timeout" | "unreachable"> {}

export function timedOut(timeoutMs: number): SidecarError {
  return new SidecarError("timeout", `The Dapr sidecar did not answer in ${timeoutMs} ms.`);
}

export function unreachable(origin: string, cause: string): SidecarError {
  return new SidecarError("unreachable", `The Dapr sidecar at ${origin} cannot be reached (${cause}).`);
}

export function bodyOf({ chunks }: SidecarAnswer): string {
  return Buffer.concat(chunks).toString();
}

/** The body's value, unless it is not JSON. */
export function jsonOf(answer: SidecarAnswer): unknown {
  try {
    return JSON.parse(bodyOf(answer));
  } catch {
    return undefined;
  }
}

/** Dapr's code for a failure, such as `ERR_PUBSUB_NOT_FOUND`. */
export function errorCodeOf(answer: SidecarAnswer): string | undefined {
  const code: unknown = Object(jsonOf(answer)).errorCode;
  return typeof code === "string" && /^[A-Z0-9_]{1,64}$/.test(code) ? code : undefined;
}

/** The status and Dapr's error code. The sidecar's own message is left out, since it may quote what was sent. */
export function describeAnswer(answer: SidecarAnswer): string {
  const code = errorCodeOf(answer);
  return `HTTP ${answer.status}${code ? `, ${code}` : ""}`;
}

/** Kept-alive connections to the sidecar. A call never queues for one, so calls that hang hold up no others. */
export class SidecarConnections {
  readonly #origin: string;
  readonly #headers: string[];
  #pool: Pool | undefined;

  constructor(origin: string, headers: Readonly<Record<string, string>>) {
    this.#origin = origin;
    this.#headers = Object.entries(headers).flat();
  }

  /** Rejects only with a `SidecarError`. */
  send({ method, path, body }: SidecarRequest, timeoutMs: number): Promise<SidecarAnswer> {
    const pool = (this.#pool ??= new Pool(this.#origin, {
      keepAliveTimeout: 60_000,
      headersTimeout: 0,
      bodyTimeout: 0,
    }));
    return new Promise((resolve, reject) => {
      const exchange = new Exchange(this.#origin, timeoutMs, resolve, reject);
      pool.dispatch({ method, path, body, headers: this.#headers }, exchange);
    });
  }

  /** Lets calls in flight finish. A later call connects again. */
  async close(): Promise<void> {
    const pool = this.#pool;
    this.#pool = undefined;
    await pool?.close();
  }
}

/** Uses undici's raw callbacks, which leave the headers unparsed: a publish needs only the status. */
class Exchange implements Dispatcher.DispatchHandler, SidecarAnswer {
  status = 0;
  rawHeaders: Buffer[] = [];
  readonly chunks: Buffer[] = [];
  readonly #origin: string;
  readonly #resolve: (answer: SidecarAnswer) => void;
  readonly #reject: (error: SidecarError) => void;
  readonly #timer: NodeJS.Timeout;
  #abort: ((error: Error) => void) | undefined;
  #timedOut: SidecarError | undefined;

  constructor(
    origin: string,
    timeoutMs: number,
    resolve: (answer: SidecarAnswer) => void,
    reject: (error: SidecarError) => void,
  ) {
    this.#origin = origin;
    this.#resolve = resolve;
    this.#reject = reject;
    this.#timer = setTimeout(() => {
      this.#timedOut = timedOut(timeoutMs);
      reject(this.#timedOut);
      this.#abort?.(this.#timedOut);
    }, timeoutMs);
  }

  onConnect(abort: (error: Error) => void): void {
    if (this.#timedOut) abort(this.#timedOut);
    else this.#abort = abort;
  }

  onHeaders(status: number, rawHeaders: Buffer[]): boolean {
    this.status = status;
    this.rawHeaders = rawHeaders;
    return true;
  }

  onData(chunk: Buffer): boolean {
    this.chunks.push(chunk);
    return true;
  }

  onComplete(): void {
    clearTimeout(this.#timer);
    this.#resolve(this);
  }

  onError(error: NodeJS.ErrnoException): void {
    clearTimeout(this.#timer);
    this.#reject(unreachable(this.#origin, error.code ?? error.name));
  }
}
