import { decodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import { describeError } from "@drasi-agent-router/runtime";
import {
  Client,
  ProtocolError,
  ResourceNotFoundError,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { Agent, fetch as undiciFetch } from "undici";
import { z } from "zod";
import { hasCode, LiveClientError } from "../client-error.ts";
import { within } from "../deadline.ts";
import type { Settings } from "../options.ts";
import { readEvents } from "./event-stream.ts";
import { sequenceText } from "./notification.ts";

export interface LiveQuery {
  readonly id: string;
  readonly uri: string;
  readonly title: string;
  readonly description: string | undefined;
}

export interface Read {
  readonly rows: readonly JsonValue[];
  readonly sequence: bigint | undefined;
}

const uriPrefix = "drasi://query/";
/** Deadlines are on the client's own clock, so the SDK's are put out of reach. */
const neverMs = 2 ** 31 - 1;
const farewellMs = 2_000;

const listing = z.object({
  resources: z.array(
    z.object({ uri: z.string(), name: z.string(), title: z.string().nullish(), description: z.string().nullish() }),
  ),
  nextCursor: z.string().nullish(),
});
const reading = z.object({
  contents: z.tuple([z.object({ text: z.string() })], z.unknown()),
  _meta: z.object({ "drasi-agent-router/read": z.object({ sequence: sequenceText.optional() }).optional() }).optional(),
});

/** One MCP session. The SDK makes its requests, and its stream is read here. Once ended, it is never used again. */
export class Session {
  /** Resolves with the cause. */
  readonly ended: Promise<LiveClientError>;
  readonly #settings: Settings;
  readonly #life = new AbortController();
  /** Node's own `fetch` ends a body that is idle for five minutes. */
  readonly #agent = new Agent({ bodyTimeout: 0 });
  readonly #client = new Client({ name: "drasi-agent-router", version: "1" });
  /** Each fails one call in flight. */
  readonly #pending = new Set<() => void>();
  readonly #transport: StreamableHTTPClientTransport;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#transport = new StreamableHTTPClientTransport(settings.url, {
      fetch: async (url, init) =>
        init?.method === "GET" ? new Response(null, { status: 405 }) : this.#send(url, init),
    });
    const { signal } = this.#life;
    this.ended = new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason)));
  }

  get hasEnded(): boolean {
    return this.#life.signal.aborted;
  }

  /** The stream is open when this resolves: a server may lose what it sends to a subscriber that has none. */
  async open(onEvent: (data: string) => void): Promise<void> {
    await this.#call((options) => this.#client.connect(this.#transport, options));
    if (!this.#client.getServerCapabilities()?.resources?.subscribe)
      throw new LiveClientError("unsupported", "The server does not offer subscriptions to resources.");
    const { signal } = this.#life;
    const { body, headers } = await this.#call(() => this.#sendInSession("GET", signal));
    if (!body || !headers.get("content-type")?.startsWith("text/event-stream"))
      throw new LiveClientError("unsupported", "The server does not offer a stream of notifications.");
    const listener = { onEvent, ping: () => this.#request("ping", {}), onEnd: (error: unknown) => this.end(error) };
    void readEvents(body, { settings: this.#settings, listener, signal });
  }

  list(): Promise<LiveQuery[]> {
    return this.#call(async (options) => {
      const queries: LiveQuery[] = [];
      let cursor: string | undefined;
      do {
        const page = listing.parse(
          await this.#client.request({ method: "resources/list", params: { cursor } }, z.unknown(), options),
        );
        for (const { uri, name, title, description } of page.resources)
          if (uri.startsWith(uriPrefix))
            queries.push({ id: name, uri, title: title ?? name, description: description ?? undefined });
        cursor = page.nextCursor ?? undefined;
      } while (cursor);
      return queries;
    });
  }

  async read(uri: string): Promise<Read> {
    const result = await this.#requestOfQuery("resources/read", uri);
    try {
      const { contents, _meta } = reading.parse(result);
      const rows = decodeJson(contents[0].text);
      if (Array.isArray(rows)) return { rows, sequence: _meta?.["drasi-agent-router/read"]?.sequence };
    } catch {
      // Reported below, without the parser's words.
    }
    throw new LiveClientError("bad_message", "The server's answer to a read was not a JSON array of rows.");
  }

  async subscribe(uri: string): Promise<void> {
    await this.#requestOfQuery("resources/subscribe", uri);
  }

  async unsubscribe(uri: string): Promise<void> {
    await this.#requestOfQuery("resources/unsubscribe", uri);
  }

  end(cause: unknown): void {
    this.#life.abort(classified(cause));
    for (const fail of this.#pending) fail();
  }

  /** Frees what an ended session holds, here and, if it answers soon, on the server. */
  async dispose(): Promise<void> {
    if (this.#transport.sessionId) {
      const deadline = { clock: this.#settings.clock, timeoutMs: farewellMs, late: () => new Error() };
      await within(deadline, async (signal) => (await this.#sendInSession("DELETE", signal)).body?.cancel()).catch(
        () => {},
      );
    }
    await Promise.allSettled([this.#client.close(), this.#agent.destroy()]);
  }

  /** Some servers refuse an unknown query with the code of any other failure. Their list then tells the two apart. */
  async #requestOfQuery(method: string, uri: string): Promise<unknown> {
    try {
      return await this.#request(method, { uri });
    } catch (error) {
      const queries = hasCode(error, "refused") ? await this.list().catch(() => undefined) : undefined;
      throw queries?.every((query) => query.uri !== uri) ? unknownQuery() : error;
    }
  }

  #request(method: string, params: Record<string, unknown>): Promise<unknown> {
    return this.#call((options) => this.#client.request({ method, params }, z.unknown(), options));
  }

  async #call<T>(work: (options: { signal: AbortSignal; timeout: number }) => Promise<T>): Promise<T> {
    const { clock, limits } = this.#settings;
    const timeoutMs = limits.requestTimeoutMs;
    const late = (): Error => new LiveClientError("timeout", `The server did not answer in ${timeoutMs} ms.`);
    const life = this.#life.signal;
    life.throwIfAborted();
    let fail = (): void => {};
    const interrupted = new Promise<never>((_, reject) => (fail = () => reject(life.reason)));
    this.#pending.add(fail);
    try {
      return await within({ clock, timeoutMs, late }, (signal) =>
        Promise.race([interrupted, work({ signal, timeout: neverMs })]),
      );
    } catch (thrown) {
      const error = classified(thrown);
      if (hasCode(error, "unreachable", "unauthorized")) this.end(error);
      throw error;
    } finally {
      this.#pending.delete(fail);
    }
  }

  #sendInSession(method: "GET" | "DELETE", signal: AbortSignal): Promise<Response> {
    const { sessionId, protocolVersion } = this.#transport;
    const headers = new Headers({ accept: "text/event-stream" });
    if (sessionId) headers.set("mcp-session-id", sessionId);
    if (protocolVersion) headers.set("mcp-protocol-version", protocolVersion);
    return this.#send(this.#settings.url, { method, headers, signal });
  }

  async #send(url: string | URL, init: RequestInit | undefined): Promise<Response> {
    const { fetch = undiciFetch as typeof globalThis.fetch, token } = this.#settings;
    const headers = new Headers(this.#settings.headers);
    for (const [name, value] of new Headers(init?.headers)) headers.set(name, value);
    try {
      if (token) headers.set("authorization", `Bearer ${await token()}`);
    } catch (error) {
      throw new LiveClientError("unauthorized", `The token provider failed (${describeError(error)}).`);
    }
    const own: object = this.#settings.fetch ? {} : { dispatcher: this.#agent };
    // A redirect would take the headers to a host that the user never named.
    const response = await fetch(url, { ...init, ...own, headers: [...headers], redirect: "manual" });
    if (response.ok) return response;
    void response.body?.cancel().catch(() => {});
    // Within a session, 404 means only that the server has forgotten it.
    if (response.status === 404 && !headers.has("mcp-session-id")) throw wrongUrl(this.#settings.url);
    throw httpError(response.status);
  }
}

function wrongUrl({ pathname }: URL): LiveClientError {
  const advice =
    pathname === "/" ? "Check that the port is the one for MCP" : 'An MCP reaction serves at "/": try that path';
  return new LiveClientError("unsupported", `There is no MCP server at the URL (HTTP 404). ${advice}.`);
}

function httpError(status: number): LiveClientError {
  if (status === 401 || status === 403)
    return new LiveClientError(
      "unauthorized",
      `The server refused the client (HTTP ${status}). Check its credentials.`,
    );
  if (status === 405 || (status >= 300 && status < 400))
    return new LiveClientError("unsupported", `The URL serves no MCP stream (HTTP ${status}).`);
  if (status === 413 || status === 429)
    return new LiveClientError("refused", `The request passed a limit of the server's (HTTP ${status}).`);
  return new LiveClientError("unreachable", `The server answered HTTP ${status}.`);
}

function unknownQuery(): LiveClientError {
  return new LiveClientError("unknown_query", "The server has no such query, or none that this client may see.");
}

function classified(error: unknown): LiveClientError {
  if (error instanceof LiveClientError) return error;
  if (error instanceof z.ZodError)
    return new LiveClientError("bad_message", "The server's answer has the wrong shape.");
  if (error instanceof ResourceNotFoundError) return unknownQuery();
  if (error instanceof ProtocolError)
    return new LiveClientError(
      "refused",
      `The server answered with error ${error.code}. The error's cause has its words.`,
      error,
    );
  const code: unknown = Object(Object(error).cause).code;
  const cause = typeof code === "string" && /^[A-Z_]{1,64}$/.test(code) ? code : describeError(error);
  return new LiveClientError("unreachable", `The connection to the server failed (${cause}).`);
}
