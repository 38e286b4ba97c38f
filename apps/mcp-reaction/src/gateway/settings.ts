import { ConfigError } from "@drasi-agent-router/runtime";

export interface JwtSettings {
  readonly issuer: string;
  readonly audience: string;
  readonly jwksUrl: string;
  /** The URL at which clients reach this server. The default is the audience. */
  readonly resourceUrl?: string | undefined;
  /** The scopes that clients are told to ask for. The default is those that the queries' `allow` lists name. */
  readonly scopes?: readonly string[] | undefined;
}

/** Bearer tokens by the name of their holder, or JWTs. */
export type AuthSettings = { readonly tokens: Readonly<Record<string, string>> } | { readonly jwt: JwtSettings };

type Limit =
  | "heartbeatMs"
  | "sessionIdleMs"
  | "sessionsMax"
  | "principalSessionsMax"
  | "requestsPerSecond"
  | "requestBurstMax"
  | "bodyBytesMax"
  | "bufferBytesMax"
  | "readBufferBytesMax"
  | "replayBytesMax"
  | "eventSubscriptionsMax"
  | "webhookTtlMs";

export const limits: Readonly<Record<Limit, readonly [variable: string, fallback: number]>> = {
  heartbeatMs: ["MCP_HEARTBEAT_MS", 15_000],
  sessionIdleMs: ["MCP_SESSION_IDLE_MS", 600_000],
  sessionsMax: ["MCP_SESSIONS_MAX", 10_000],
  principalSessionsMax: ["MCP_PRINCIPAL_SESSIONS_MAX", 2_000],
  requestsPerSecond: ["MCP_REQUESTS_PER_SECOND", 500],
  requestBurstMax: ["MCP_REQUEST_BURST_MAX", 10_000],
  bodyBytesMax: ["MCP_BODY_BYTES_MAX", 262_144],
  bufferBytesMax: ["MCP_BUFFER_BYTES_MAX", 33_554_432],
  readBufferBytesMax: ["MCP_READ_BUFFER_BYTES_MAX", 67_108_864],
  replayBytesMax: ["MCP_REPLAY_BYTES_MAX", 2_097_152],
  eventSubscriptionsMax: ["MCP_EVENT_SUBSCRIPTIONS_MAX", 4_000],
  webhookTtlMs: ["MCP_WEBHOOK_TTL_MS", 3_600_000],
};

const twinChoices = ["sse", "always", "never"] as const;

export interface GatewaySettings extends Readonly<Record<Limit, number>> {
  readonly port: number;
  readonly host: string;
  /** Host names besides the loopback ones and `host`. `*` is any. */
  readonly allowedHosts: readonly string[];
  /** Origins of web pages that may call, such as `https://app.example`. */
  readonly allowedOrigins: readonly string[];
  /** Origins to which a webhook may go although they are private addresses, or have no TLS. */
  readonly webhookTrustedOrigins: readonly string[];
  /** PEM text. */
  readonly tls: { readonly cert: string; readonly key: string } | undefined;
  readonly auth: AuthSettings | undefined;
  /** Where a change also goes out as `notifications/<id>/<operation>`. */
  readonly twins: (typeof twinChoices)[number];
}

/** Fills in the defaults. Throws a `ConfigError` that names the option and its variable. */
export function completeSettings(given: Partial<GatewaySettings>): GatewaySettings {
  const { port = 3000, host = "127.0.0.1", twins = "sse", allowedHosts = [], allowedOrigins = [], tls, auth } = given;
  const numbers = Object.entries(limits).map(([option, [variable, fallback]]) => {
    const value = given[option as Limit] ?? fallback;
    if (Number.isSafeInteger(value) && value >= 1) return [option, value];
    throw new ConfigError(`${variable} (${option}) must be a whole number, 1 or more.`);
  });
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw new ConfigError("port must be a whole number from 0 to 65535.");
  }
  // Node takes an empty address to mean every interface.
  if (!host) throw new ConfigError("MCP_LISTEN_ADDRESS (host) must not be empty.");
  if (!twinChoices.includes(twins)) throw new ConfigError("MCP_TWINS (twins) must be sse, always or never.");
  if (auth !== undefined) checkAuth(auth);
  return {
    ...(Object.fromEntries(numbers) as Record<Limit, number>),
    port,
    host,
    twins,
    tls,
    auth,
    allowedHosts: allowedHosts.map((name) => urlOf("MCP_ALLOWED_HOSTS", `http://${name}`, "host names").hostname),
    allowedOrigins: allowedOrigins.map(
      (origin) => urlOf("MCP_ALLOWED_ORIGINS", origin, "http or https origins").origin,
    ),
    webhookTrustedOrigins: (given.webhookTrustedOrigins ?? []).map(trustedOrigin),
  };
}

/** A path or a wildcard is refused, since the whole origin would be trusted, or none. */
function trustedOrigin(text: string): string {
  const [variable, wanted] = ["MCP_WEBHOOK_TRUSTED_ORIGINS", "whole origins, such as http://127.0.0.1:9000"];
  const { origin, href } = urlOf(variable, text, wanted);
  if (href === `${origin}/` && !origin.includes("*")) return origin;
  throw new ConfigError(`${variable} must hold ${wanted}.`);
}

function checkAuth(auth: AuthSettings): void {
  if ("jwt" in auth === "tokens" in auth) throw new ConfigError("auth must have either tokens or jwt.");
  if ("jwt" in auth) {
    const { issuer, audience, jwksUrl, resourceUrl = audience, scopes = [] } = auth.jwt;
    if (!issuer || !audience || !jwksUrl) {
      throw new ConfigError("JWTs need all of MCP_AUTH_ISSUER, MCP_AUTH_AUDIENCE and MCP_AUTH_JWKS_URL.");
    }
    if (!scopes.every(isScope)) {
      throw new ConfigError("Each scope in MCP_AUTH_SCOPES (scopes) must be ASCII with no space, quote or backslash.");
    }
    urlOf("MCP_AUTH_RESOURCE_URL", resourceUrl, "this server's URL, unless the audience is that URL");
    const { protocol, hostname } = urlOf("MCP_AUTH_JWKS_URL", jwksUrl, "an https URL");
    if (protocol === "https:" || ["localhost", "127.0.0.1", "[::1]"].includes(hostname)) return;
    throw new ConfigError("MCP_AUTH_JWKS_URL must hold an https URL, unless it is on this machine.");
  }
  const tokens = Object.values(auth.tokens);
  if (tokens.length > 0 && new Set(tokens).size === tokens.length && tokens.every(isToken)) return;
  throw new ConfigError(
    "Each token in MCP_AUTH_TOKEN or MCP_AUTH_TOKENS must be unique, and 16 or more ASCII characters without spaces.",
  );
}

/** As RFC 6749 has it. */
export const isScope = (name: string): boolean => /^[!#-[\]-~]+$/.test(name);

const isToken = (token: string): boolean => /^[!-~]{16,}$/.test(token);

function urlOf(variable: string, text: string, wanted: string): URL {
  if (/^https?:\/\/(?!.*:\/\/)/i.test(text) && URL.canParse(text)) return new URL(text);
  throw new ConfigError(`${variable} must hold ${wanted}.`);
}
