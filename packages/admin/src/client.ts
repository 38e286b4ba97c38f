import type { Api, RouteSpec, RouteTable } from "./contract.ts";
import { consoleRoutes } from "./generated/routes.ts";
import type { ConsoleApi, Refusal } from "./generated/types.ts";

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
}

/** A method for each operation. Its request may be left out if it has no required field. */
export type Client<Operations extends Api> = {
  readonly [Name in keyof Operations]: Record<string, never> extends Operations[Name]["request"]
    ? (request?: Operations[Name]["request"], options?: CallOptions) => Promise<Operations[Name]["answer"]>
    : (request: Operations[Name]["request"], options?: CallOptions) => Promise<Operations[Name]["answer"]>;
};

/** One request, ready to send. */
export interface Call<Name = string> extends CallOptions {
  readonly name: Name;
  readonly method: RouteSpec["method"];
  /** The path and query. */
  readonly url: string;
  /** JSON. */
  readonly body: string | undefined;
}

/** A call that did not get a 200. With no answer at all, `status` is 0 and `code` is `unreachable`. */
export class CallError extends Error {
  override readonly name = "CallError";
  readonly status: number;
  readonly code: string;

  constructor(status: number, { code, message }: Refusal) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** `send` resolves with the parsed answer of a 200, and rejects otherwise. */
export function createClient<Operations extends Api>(
  routes: RouteTable<Operations>,
  send: (call: Call<keyof Operations>) => Promise<unknown>,
): Client<Operations> {
  const methods = Object.entries<RouteSpec>(routes).map(([name, { method, path }]) => [
    name,
    (request: object = {}, { signal }: CallOptions = {}) =>
      method === "GET"
        ? send({ name, method, url: path + queryOf(request), body: undefined, signal })
        : send({ name, method, url: path, body: JSON.stringify(request), signal }),
  ]);
  return Object.fromEntries(methods) as Client<Operations>;
}

/**
 * Rejects with a `CallError`, or with the signal's reason. `base` is the console's address with no closing slash, and by
 * default that of the page.
 */
export function createConsoleClient(base = ".", headers: Readonly<Record<string, string>> = {}): Client<ConsoleApi> {
  return createClient<ConsoleApi>(consoleRoutes, async ({ method, url, body, signal }) => {
    let answer: { status: number; text: string };
    try {
      const request = { method, body, signal, headers: { "content-type": "application/json", ...headers } };
      const response = await fetch(base + url, request);
      answer = { status: response.status, text: await response.text() };
    } catch {
      signal?.throwIfAborted();
      throw new CallError(0, { code: "unreachable", message: "The console's server does not answer." });
    }
    return readAnswer(answer, "The console's server");
  });
}

/** The parsed body of a 200. Throws a `CallError` for anything else. */
export function readAnswer({ status, text }: { status: number; text: string }, who: string): unknown {
  let body: Partial<Refusal> | null = null;
  try {
    body = JSON.parse(text);
  } catch {}
  if (status === 200 && body !== null) return body;
  const { code, message } = body ?? {};
  if (typeof code === "string" && typeof message === "string") throw new CallError(status, { code, message });
  throw new CallError(status, { code: "unreachable", message: `${who} answered HTTP ${status}, and not as expected.` });
}

function queryOf(request: object): string {
  const given = Object.entries(request).filter(([, value]) => value !== undefined);
  const pairs = given.map(([name, value]): [string, string] => [name, String(value)]);
  return pairs.length === 0 ? "" : `?${new URLSearchParams(pairs).toString()}`;
}
