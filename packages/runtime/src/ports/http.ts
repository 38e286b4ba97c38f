export interface HttpRequest {
  readonly method: string;
  /** The path and query, as sent. */
  readonly url: string;
  readonly query: URLSearchParams;
  /** Names are in lower case. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly body: Buffer;
}

export interface HttpResponse {
  readonly status: number;
  /** `content-type` is `application/json` unless set here. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly body: string;
  /** Sent in place of `body`. */
  readonly bytes?: Uint8Array;
}

export interface Route {
  readonly method: "GET" | "POST" | "DELETE";
  /** An exact path, or a prefix that ends in `*`. Exact paths and subscriptions' routes win over a prefix. */
  readonly path: string;
  /** A longer body gets 413. The default is 1 MiB. */
  readonly bodyBytesMax?: number;
  /** It checks Origin and Host itself, so the server lets through what it would otherwise refuse. */
  readonly checksSite?: boolean;
  /** A throw gives a 500 that says nothing of the error. */
  handle(request: HttpRequest): Promise<HttpResponse>;
}

export function jsonResponse(status: number, body: unknown): HttpResponse {
  return { status, body: JSON.stringify(body) };
}

/** The app that a sidecar says is calling. A caller can add a name of its own, and then it is no app. */
export function callerOf({ headers }: Pick<HttpRequest, "headers">): string | undefined {
  return headers["dapr-caller-app-id"]?.toString();
}

/** A request that is already in memory. */
export interface LocalRequest {
  readonly method: string;
  readonly url: string;
  readonly headers?: HttpRequest["headers"] | undefined;
  readonly body?: string | Buffer | undefined;
}
