import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { json } from "node:stream/consumers";
import { MemoryStore } from "@drasi-agent-router/runtime";
import { manualClock, recordingLogger, seededRandom } from "@drasi-agent-router/runtime/testing";
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { createParser } from "eventsource-parser";
import type { FeedListener, LiveQuery, Notice, Rows } from "../../apps/mcp-reaction/src/feed.ts";
import { createGateway } from "../../apps/mcp-reaction/src/gateway/gateway.ts";
import type { GatewaySettings } from "../../apps/mcp-reaction/src/gateway/settings.ts";
import type { Scope } from "./scope.ts";

export const changeKey = "drasi-agent-router/change";
export const uriOf = (id: string): string => `drasi://query/${id}`;

/** A gateway on a stepped clock, over a feed that the test plays. */
export class GatewayRig {
  readonly clock: ReturnType<typeof manualClock> = manualClock();
  readonly log: ReturnType<typeof recordingLogger> = recordingLogger();
  readonly queries: Map<string, LiveQuery> = new Map();
  readonly gateway: ReturnType<typeof createGateway>;
  read: () => Promise<Rows> = async () => ({
    texts: ['{"id":9007199254740993,"note":"a private row"}'],
    sequence: "7",
  });
  listener!: FeedListener;
  #sequence = 7;

  constructor(scope: Scope, settings: Partial<GatewaySettings> = {}) {
    const { clock, log, queries } = this;
    const feed = {
      queries,
      read: () => this.read(),
      changes(): never {
        throw new Error("This feed has no history. Use a whole reaction.");
      },
      listen: (listener: FeedListener) => (this.listener = listener),
    };
    const [state, random] = [new MemoryStore(), seededRandom(1)];
    this.gateway = createGateway({ feed, settings: { port: 0, ...settings }, state, clock, random, log });
    scope.defer(() => this.gateway.stop());
    this.define("parcels");
  }

  get url(): string {
    return this.gateway.url ?? "";
  }

  define(id: string, more: Partial<LiveQuery> = {}): void {
    this.queries.set(id, { id, title: id, description: undefined, allow: undefined, ...more });
    this.listener.onQueriesChanged();
  }

  /** One packed event. Text stands for an added row. */
  emit(queryId: string, changes: readonly (string | Notice)[], isTemplated = false): Promise<void> {
    const notices = changes.map((data): Notice => (typeof data === "string" ? { operation: "added", data } : data));
    return this.listener.onNotices({ queryId, sequence: `${++this.#sequence}`, isTemplated, changes: notices });
  }
}

export async function startGateway(scope: Scope, settings?: Partial<GatewaySettings>): Promise<GatewayRig> {
  const rig = new GatewayRig(scope, settings);
  await rig.gateway.start();
  return rig;
}

export interface Heard {
  readonly method: string;
  readonly params: {
    uri?: string;
    operation?: string;
    data?: unknown;
    _meta: { [changeKey]: { stream: string; index?: number; gap?: true; last?: true } };
  };
}

export const clientKinds = ["v1 streamable", "v1 sse", "v2 streamable", "v2 sse", "v2 2026-07-28"] as const;

export interface Official {
  readonly client: Client | v2.Client;
  readonly heard: Heard[];
  /** Resolves with a function that unsubscribes. */
  readonly subscribe: (queryId: string) => Promise<() => Promise<unknown>>;
}

/** An official client. Its standard handlers strip `operation` and `data`, so all goes to its fallback. */
export async function connectOfficial(
  scope: Scope,
  { kind, url, token }: { kind: (typeof clientKinds)[number]; url: string; token?: string },
): Promise<Official> {
  const [info, isModern] = [{ name: "test", version: "1" }, kind === "v2 2026-07-28"];
  const client = kind.startsWith("v1")
    ? new Client(info)
    : new v2.Client(info, isModern ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
  const transports =
    client instanceof Client
      ? { sse: SSEClientTransport, streamable: StreamableHTTPClientTransport }
      : { sse: v2.SSEClientTransport, streamable: v2.StreamableHTTPClientTransport };
  const Transport = transports[kind.endsWith("sse") ? "sse" : "streamable"];
  const heard: Heard[] = [];
  client.fallbackNotificationHandler = async ({ method, params }: { method: string; params?: unknown }) => {
    if (!method.endsWith("/acknowledged")) heard.push({ method, params } as Heard);
  };
  scope.defer(() => client.close());
  const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
  await client.connect(new Transport(new URL(url), { requestInit: { headers } }) as never);
  async function subscribe(queryId: string): Promise<() => Promise<unknown>> {
    const uri = uriOf(queryId);
    if (isModern) {
      const listen = await (client as v2.Client).listen({ resourceSubscriptions: [uri], resourcesListChanged: true });
      return () => listen.close();
    }
    await client.subscribeResource({ uri });
    return () => client.unsubscribeResource({ uri });
  }
  return { client, heard, subscribe };
}

export interface RawStream {
  readonly response: IncomingMessage;
  readonly events: { id: string | undefined; data: string }[];
  readonly comments: string[];
  heard(): Heard[];
}

/** Streamable HTTP by hand, for what official clients hide: statuses, bytes, and when the stream opens. */
export class RawClient {
  readonly headers: OutgoingHttpHeaders;
  readonly #url: string;

  constructor(url: string, token?: string) {
    this.#url = url;
    this.headers = { accept: "application/json, text/event-stream", "content-type": "application/json" };
    if (token) this.headers.authorization = `Bearer ${token}`;
  }

  async send(method: string, headers: OutgoingHttpHeaders = {}, body?: string): Promise<IncomingMessage> {
    const sent = request(this.#url, { method, headers: { ...this.headers, ...headers } }).end(body);
    return (await once(sent, "response"))[0];
  }

  async call(method: string, params?: object, headers?: OutgoingHttpHeaders): Promise<RawAnswer> {
    const response = await this.send("POST", headers, JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }));
    return { status: response.statusCode, headers: response.headers, body: await json(response) };
  }

  async initialize(protocolVersion = "2025-11-25", headers?: OutgoingHttpHeaders): Promise<RawAnswer> {
    const params = { protocolVersion, capabilities: {}, clientInfo: { name: "raw", version: "1" } };
    const answer = await this.call("initialize", params, headers);
    if (answer.status === 200) this.headers["mcp-session-id"] = answer.headers["mcp-session-id"];
    return answer;
  }

  /** Begins a session and subscribes, but opens no stream. */
  async join(...queryIds: string[]): Promise<this> {
    await this.initialize();
    for (const id of queryIds) await this.call("resources/subscribe", { uri: uriOf(id) });
    return this;
  }

  async open(lastEventId?: string): Promise<RawStream> {
    const response = await this.send("GET", lastEventId ? { "last-event-id": lastEventId } : {});
    const [events, comments]: [RawStream["events"], string[]] = [[], []];
    const parser = createParser({
      onEvent: ({ id, data }) => events.push({ id, data }),
      onComment: (comment) => comments.push(comment),
    });
    response.setEncoding("utf8").on("data", (text: string) => parser.feed(text));
    response.on("error", () => {});
    return { response, events, comments, heard: () => events.map(({ data }) => JSON.parse(data)) };
  }
}

export interface RawAnswer {
  readonly status: number | undefined;
  readonly headers: IncomingMessage["headers"];
  readonly body: unknown;
}

/** A notification in a word: its data, `gap`, or the end of its method. */
export function gist({ method, params }: Heard): unknown {
  return params.data ?? (params._meta[changeKey]?.gap ? "gap" : method.split("/").at(-1));
}
