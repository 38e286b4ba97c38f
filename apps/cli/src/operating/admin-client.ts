import {
  type AgentApi,
  type Api,
  agentRoutes,
  type Client,
  createClient,
  type RouterApi,
  type RouteTable,
  routerRoutes,
  type SchemaTable,
} from "@drasi-agent-router/admin";
import { agentAnswers, routerAnswers } from "@drasi-agent-router/admin/schemas";
import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { baseUrl } from "./base-url.ts";
import { CommandError } from "./exit-codes.ts";

export interface TargetFlags {
  readonly url: string;
  readonly agentUrl?: string;
  readonly json?: boolean;
}

const answerTimeoutMs = 60_000;
const invokePath = /(\/v1\.0\/invoke\/[^/]+)(\/method)?$/;
const refusalSchema = z.object({ code: z.string(), message: z.string(), missing: z.string().optional() });
const sidecarErrorSchema = z.object({ errorCode: z.string(), message: z.string() });

const sides = {
  router: {
    flag: "--url",
    tokens: ["ADMIN_TOKEN"],
    start: 'Start one with "drasi-agent-router serve", or give its --url.',
    other: "Check --url. An agent takes --agent-url, and the Python router knows only the rules commands.",
    turnOn: "Start the router with ADMIN_TOKEN set, and set the same here.",
  },
  agent: {
    flag: "--agent-url",
    tokens: ["AGENT_ADMIN_TOKEN", "ADMIN_TOKEN"],
    start: "Check that the agent runs, and serves agent.adminHandler() at --agent-url.",
    other: "--agent-url must be where agent.adminHandler() is mounted. A router takes --url.",
    turnOn: "Give agent.adminHandler() a token, and set AGENT_ADMIN_TOKEN to it here.",
  },
} as const;

type Side = keyof typeof sides;

interface Clients {
  readonly router: Client<RouterApi>;
  readonly agent: Client<AgentApi>;
}

export type RouterClient = AdminClient<"router">;
export type AgentClient = AdminClient<"agent">;
export type Target = RouterClient | AgentClient;

/** Where one side's admin routes are, and the environment's tokens for them. Throws a `ConfigError`. */
export function peerOf(
  side: Side,
  given: string,
  fallbackToken?: string,
): { url: string; headers: Record<string, string> } {
  const url = baseUrl(given, sides[side].flag).replace(invokePath, "$1/method");
  const token = sides[side].tokens.map(tokenIn).find(Boolean) ?? fallbackToken;
  // The sidecar's token and the app's share a header, and neither is sent to the other.
  const daprToken = tokenIn(invokePath.test(url) ? "DAPR_API_TOKEN" : "APP_API_TOKEN");
  return {
    url,
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...(daprToken && { "dapr-api-token": daprToken }) },
  };
}

/** Calls the admin routes of a router or an agent. Every failure is a `CommandError`. */
export class AdminClient<Own extends Side = Side> {
  readonly side: Own;
  readonly url: string;
  readonly api: Clients[Own];
  readonly #headers: Record<string, string>;
  readonly #tokenName: string | undefined;

  constructor(side: Own, given: string) {
    const { url, headers } = peerOf(side, given);
    this.side = side;
    this.url = url;
    this.#headers = { "content-type": "application/json", ...headers };
    this.#tokenName = sides[side].tokens.find(tokenIn);
    const clients: Clients = {
      router: this.#clientOf<RouterApi>(routerRoutes, routerAnswers),
      agent: this.#clientOf<AgentApi>(agentRoutes, agentAnswers),
    };
    this.api = clients[side];
  }

  #clientOf<Operations extends Api>(
    routes: RouteTable<Operations>,
    schemas: SchemaTable<Operations>,
  ): Client<Operations> {
    return createClient(routes, ({ name, url, method, body }) => this.#call(url, schemas[name], { method, body }));
  }

  async #call<Answer>(path: string, schema: z.ZodType<Answer>, request: RequestInit): Promise<Answer> {
    const { status, headers, text } = await this.#exchange(path, request);
    let body: unknown;
    try {
      body = JSON.parse(text);
    } catch {}
    const answer = status === 200 ? schema.safeParse(body) : undefined;
    if (answer?.success) return answer.data;
    throw this.#failure(status, headers, body);
  }

  async #exchange(path: string, request: RequestInit): Promise<{ status: number; headers: Headers; text: string }> {
    try {
      const signal = AbortSignal.timeout(answerTimeoutMs);
      // A redirect is not followed, since the tokens would go with it.
      const response = await fetch(this.url + path, { ...request, headers: this.#headers, redirect: "manual", signal });
      return { status: response.status, headers: response.headers, text: await response.text() };
    } catch (error) {
      const { name, cause } = error as { name: string; cause?: { code?: string } };
      const message = `No ${this.side} answers at ${this.url} (${cause?.code ?? name}). ${sides[this.side].start}`;
      throw new CommandError("unreachable", message);
    }
  }

  #failure(status: number, headers: Headers, body: unknown): CommandError {
    const { other, turnOn } = sides[this.side];
    const { data: own } = refusalSchema.safeParse(body);
    const { data: sidecar } = sidecarErrorSchema.safeParse(body);
    if (status === 401) return new CommandError("access_refused", this.#tokenAdvice(own?.code, headers));
    if (status === 403) {
      const policy = "A Dapr access policy or a proxy refused the call. Allow this caller, or use the app's own port.";
      return new CommandError("access_refused", own ? `${own.message} ${turnOn}` : policy);
    }
    if (sidecar) {
      const advice = "Check the app ID and namespace in the URL, and that the app is up.";
      return new CommandError(
        "unreachable",
        `The sidecar could not reach the ${this.side}. ${advice} ${sidecar.message}`,
      );
    }
    if (status === 413) return new CommandError("bad_config", `The request is too large for the ${this.side}.`);
    if (status >= 500) {
      const cause = own?.message ?? `The ${this.side} answered HTTP ${status}.`;
      return new CommandError("failed", `${cause} See its log, then try again.`);
    }
    if (own?.code === "router_unreachable") return new CommandError("unreachable", own.message);
    if (own && status >= 400 && own.missing !== "route") return new CommandError("bad_config", own.message);
    const kind = this.side === "router" ? "a router" : "an agent";
    return new CommandError("unreachable", `${this.url} answered HTTP ${status}, not as ${kind} does. ${other}`);
  }

  #tokenAdvice(code: string | undefined, headers: Headers): string {
    if (code === undefined) {
      return invokePath.test(this.url)
        ? "The sidecar wants its API token. Set DAPR_API_TOKEN as it is set there."
        : `Something in front of the ${this.side} wants credentials. Use the app's own port, or a Dapr invoke URL.`;
    }
    // Only the admin routes' own guard asks for a bearer token. The other is that of the app's port.
    if (!headers.has("www-authenticate")) return "The app's port wants a token. Set APP_API_TOKEN as it is set there.";
    const fault = this.#tokenName ? `refused the token in ${this.#tokenName}` : "wants its admin token";
    return `The ${this.side} ${fault}. Set ${sides[this.side].tokens[0]} to the one that it was started with.`;
  }
}

export interface AgentFlags extends TargetFlags {
  readonly agentUrl: string;
}

/** The agent if `--agent-url` is given, and otherwise the router. */
export function targetOf({ url, agentUrl }: TargetFlags): Target {
  return agentUrl === undefined ? new AdminClient("router", url) : new AdminClient("agent", agentUrl);
}

/** A secret read from a file often ends in a line break. */
function tokenIn(variable: string): string | undefined {
  const token = process.env[variable]?.trim() || undefined;
  if (token === undefined || /^[ -~]+$/.test(token)) return token;
  throw new ConfigError(`${variable} must be printable ASCII, on one line.`);
}
