import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  EventsClientExtension,
  type EventSubscription,
  type SubscribeOptions,
} from "@modelcontextprotocol/client/ext/events";
import type { Scope } from "./scope.ts";

export const deliveryModes = ["poll", "push", "webhook"] as const;

/** A webhook endpoint on loopback. It passes each POST to `handler`, unless `statusFor` gives a status. */
export class Endpoint {
  /** Of every POST that came, in order. */
  readonly bodies: { type?: string; eventId?: string; data?: unknown }[] = [];
  connections = 0;
  origin = "";
  handler: (request: Request) => Promise<Response> = async () => new Response(null, { status: 503 });
  statusFor: (body: Endpoint["bodies"][number]) => number | undefined = () => undefined;

  static async start(scope: Scope): Promise<Endpoint> {
    const endpoint = new Endpoint();
    const server = createServer((request, response) => {
      void text(request)
        .then((body) => endpoint.#answer(body, request.headers as Record<string, string>))
        .then(async (answer) => response.writeHead(answer.status).end(await answer.text()))
        .catch(() => response.destroy());
    });
    server.on("connection", () => endpoint.connections++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    scope.defer(() => server.close().closeAllConnections());
    endpoint.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return endpoint;
  }

  async #answer(body: string, headers: Record<string, string>): Promise<Response> {
    this.bodies.push(JSON.parse(body));
    const status = this.statusFor(JSON.parse(body));
    if (status !== undefined) return new Response(null, { status });
    return this.handler(new Request(this.origin, { method: "POST", headers, body }));
  }
}

export interface HeardEvent {
  readonly eventId: string;
  readonly data: { op: string; before?: Record<string, unknown>; after?: Record<string, unknown> };
  readonly _meta?: Record<string, unknown> | undefined;
}

export interface Followed {
  readonly subscription: EventSubscription<HeardEvent["data"]>;
  readonly events: HeardEvent[];
  gaps: number;
  /** What ended the subscription. */
  error?: unknown;
}

export interface EventsClient {
  readonly client: Client;
  readonly events: EventsClientExtension;
  readonly follow: (options: SubscribeOptions, onEvent?: (event: HeardEvent) => void) => Promise<Followed>;
}

/** The official client with the Events extension. `webhookUrl` defaults to the endpoint's own. */
export async function connectEvents(
  scope: Scope,
  options: { url: string; token?: string; endpoint?: Endpoint; webhookUrl?: string },
): Promise<EventsClient> {
  const { url, token, endpoint, webhookUrl = `${endpoint?.origin}/hook` } = options;
  const events = new EventsClientExtension(endpoint && { webhook: { url: webhookUrl } });
  const versionNegotiation = { mode: { pin: "2026-07-28" } } as const;
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation, extensions: [events] });
  if (endpoint) endpoint.handler = events.createWebhookHandler();
  scope.defer(() => client.close());
  const headers: Record<string, string> = token ? { authorization: `Bearer ${token}` } : {};
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));

  async function follow(given: SubscribeOptions, onEvent?: (event: HeardEvent) => void): Promise<Followed> {
    const heard: Omit<Followed, "subscription"> = { events: [], gaps: 0 };
    const subscription = await events.subscribe<HeardEvent["data"]>({ ...given, onGap: () => heard.gaps++ });
    async function listen(): Promise<void> {
      for await (const event of subscription) {
        heard.events.push(event);
        onEvent?.(event);
      }
    }
    listen().catch((error: unknown) => (heard.error = error));
    return Object.assign(heard, { subscription });
  }
  return { client, events, follow };
}
