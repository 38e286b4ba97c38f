import { readFileSync } from "node:fs";
import { type Environment, optionalVariable, wholeNumberVariable } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";
import { type AuthSettings, completeSettings, type GatewaySettings, limits } from "./settings.ts";

/** Throws a `ConfigError` that names the variable. */
export function readGatewaySettings(environment: Environment): GatewaySettings {
  const text = (name: string): string | undefined => optionalVariable(environment, name);
  const number = (name: string): number | undefined => wholeNumberVariable(environment, name);
  return completeSettings({
    ...Object.fromEntries(Object.entries(limits).map(([option, [variable]]) => [option, number(variable)])),
    // Many hosts set PORT for ends of their own, so it is not taken for a misspelling.
    port: Number(environment.port?.trim() || 3000),
    host: text("MCP_LISTEN_ADDRESS") ?? "127.0.0.1",
    twins: (text("MCP_TWINS")?.toLowerCase() ?? "sse") as GatewaySettings["twins"],
    allowedHosts: listOf(text("MCP_ALLOWED_HOSTS")),
    allowedOrigins: listOf(text("MCP_ALLOWED_ORIGINS")),
    webhookTrustedOrigins: listOf(text("MCP_WEBHOOK_TRUSTED_ORIGINS")),
    tls: readTls(environment),
    auth: readAuth(environment),
  });
}

function listOf(text = ""): string[] {
  return text.split(/[\s,]+/).filter(Boolean);
}

function readTls(environment: Environment): GatewaySettings["tls"] {
  const isSet = (name: string): boolean => (optionalVariable(environment, name) ?? environment[name]) !== undefined;
  if (!isSet("MCP_TLS_CERT_FILE") && !isSet("MCP_TLS_KEY_FILE")) return undefined;
  function read(variable: string): string {
    try {
      return readFileSync(environment[variable]?.trim() ?? "", "utf8").replace(/^\uFEFF/, "");
    } catch (error) {
      throw new ConfigError(`${variable} must name a PEM file to read (${(error as NodeJS.ErrnoException).code}).`);
    }
  }
  return { cert: read("MCP_TLS_CERT_FILE"), key: read("MCP_TLS_KEY_FILE") };
}

const authVariables = ["TOKEN", "TOKENS", "ISSUER", "AUDIENCE", "JWKS_URL", "RESOURCE_URL", "SCOPES"].map(
  (n) => `MCP_AUTH_${n}`,
);

/** A variable that is misspelt or empty stops the start, since passing over it would leave the server open. */
function readAuth(environment: Environment): AuthSettings | undefined {
  // Kubernetes sets variables with _SERVICE and _PORT for a service that is called mcp-auth.
  const names = Object.keys(environment).filter(
    (name) => /^MCP_?AUTH/i.test(name) && !/_(SERVICE|PORT)(_|$)/.test(name) && environment[name] !== undefined,
  );
  for (const name of names) {
    if (!authVariables.includes(name)) throw new ConfigError(`${name} is not one of ${authVariables.join(", ")}.`);
    if (!environment[name]?.trim()) throw new ConfigError(`${name} is empty. Give it a value, or remove it.`);
  }
  if (names.length === 0) return undefined;
  const [token, tokens, issuer = "", audience = "", jwksUrl = "", resourceUrl, scopes] = authVariables.map((name) =>
    environment[name]?.trim(),
  );
  if (!token && !tokens)
    return { jwt: { issuer, audience, jwksUrl, resourceUrl, scopes: scopes ? listOf(scopes) : undefined } };
  if (names.length > 1) throw new ConfigError(`Choose one kind of auth: ${names.join(" and ")} are set.`);
  if (token) return { tokens: { token } };
  const pairs = listOf(tokens).map((pair) => /^([^:]+):(.*)$/.exec(pair)?.slice(1) ?? []);
  if (pairs.some((pair) => pair.length === 0) || new Set(pairs.map(([name]) => name)).size < pairs.length) {
    throw new ConfigError("MCP_AUTH_TOKENS must be a list of name:token, with each name once.");
  }
  return { tokens: Object.fromEntries(pairs) };
}
