import { createHash } from "node:crypto";
import type { Clock } from "@drasi-agent-router/runtime";
import { type AuthInfo, getOAuthProtectedResourceMetadataUrl } from "@modelcontextprotocol/server";
import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import type { LiveQuery } from "../feed.ts";
import { Refusal } from "./refusal.ts";
import { type AuthSettings, isScope, type JwtSettings } from "./settings.ts";

/** Who is asking. */
export interface Principal {
  /** A token's name or a JWT's subject. Without auth there is none. */
  readonly name: string | undefined;
  /** The entries of an `allow` list that let it in. */
  readonly grants: readonly string[];
  readonly expiresAtMs?: number;
}

export interface Auth {
  /** Rejects with a `Refusal`. */
  identify(authorization: string | undefined): Promise<Principal>;
  /** A digest of what vouches for a name: its token, or the issuer of JWTs. Nothing if nobody can have that name. */
  credentialOf(name: string): string | undefined;
  /** Protected-resource metadata (RFC 9728), and where clients find it. */
  readonly metadata?: { readonly url: string; document(queries: Iterable<LiveQuery>): object };
}

const scopePrefix = "scope:";

export function maySee(principal: Pick<Principal, "grants">, query: LiveQuery | undefined): query is LiveQuery {
  return query !== undefined && (query.allow?.some((entry) => principal.grants.includes(entry)) ?? true);
}

/** How a principal's name reaches the SDK's handlers. The token stays with us. */
export function authInfoOf(name: string | undefined): AuthInfo | undefined {
  return name === undefined ? undefined : { token: "", clientId: name, scopes: [] };
}

export function createAuth(settings: AuthSettings | undefined, clock: Clock): Auth {
  if (settings === undefined) {
    return { identify: async () => ({ name: undefined, grants: [] }), credentialOf: () => undefined };
  }
  return "jwt" in settings ? jwtAuth(settings.jwt, clock) : tokenAuth(settings.tokens);
}

function bearerOf(authorization = ""): string {
  const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
  if (token) return token;
  throw new Refusal("no_token", "Send a token in the header Authorization: Bearer.");
}

const badToken = (): Refusal => new Refusal("bad_token", "The token is not valid for this server.");

const digest = (text: string): string => createHash("sha256").update(text).digest("hex");

/** Tokens are looked up by digest, so the time that it takes says nothing of them. */
function tokenAuth(tokens: Readonly<Record<string, string>>): Auth {
  const names = new Map(Object.entries(tokens).map(([name, token]) => [digest(token), name]));
  return {
    credentialOf: (name) => (Object.hasOwn(tokens, name) ? digest(JSON.stringify([name, tokens[name]])) : undefined),
    async identify(authorization) {
      const name = names.get(digest(bearerOf(authorization)));
      if (name === undefined) throw badToken();
      return { name, grants: [name] };
    },
  };
}

function jwtAuth({ issuer, audience, jwksUrl, resourceUrl = audience, scopes }: JwtSettings, clock: Clock): Auth {
  const keySet = createRemoteJWKSet(new URL(jwksUrl));
  const tokenFaults = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
  const keyFor: JWTVerifyGetKey = (header, token) =>
    keySet(header, token).catch((error: unknown) => {
      if (tokenFaults.some((fault) => error instanceof fault)) throw error;
      throw new Refusal("keys_unavailable", "The issuer's keys could not be fetched. Try again.");
    });
  return {
    credentialOf: () => digest(JSON.stringify({ issuer, audience })),
    metadata: {
      url: getOAuthProtectedResourceMetadataUrl(new URL(resourceUrl)),
      document(queries) {
        const supported = scopes ?? scopesNamedBy(queries);
        return {
          resource: resourceUrl,
          authorization_servers: [issuer],
          bearer_methods_supported: ["header"],
          // RFC 9728 forbids an empty list.
          ...(supported.length > 0 && { scopes_supported: supported }),
        };
      },
    },
    async identify(authorization) {
      const checks = { issuer, audience, requiredClaims: ["sub", "exp"], currentDate: new Date(clock.now()) };
      try {
        return principalOf((await jwtVerify(bearerOf(authorization), keyFor, checks)).payload);
      } catch (error) {
        if (error instanceof Refusal) throw error;
        throw error instanceof errors.JWTExpired ? new Refusal("expired_token", "The token has expired.") : badToken();
      }
    },
  };
}

function scopesNamedBy(queries: Iterable<LiveQuery>): string[] {
  const entries = [...queries].flatMap(({ allow = [] }) => allow).filter((entry) => entry.startsWith(scopePrefix));
  return [...new Set(entries.map((entry) => entry.slice(scopePrefix.length)))].filter(isScope).sort();
}

function principalOf({ sub, exp = 0, scope, scp }: JWTPayload): Principal {
  if (typeof sub !== "string" || sub === "") throw badToken();
  const scopes = [scope, scp].flat().flatMap((claim) => (typeof claim === "string" ? claim.split(" ") : []));
  // Some issuers let users choose their subject, which must not then pass for a scope.
  const own = sub.startsWith(scopePrefix) ? [] : [sub];
  return { name: sub, grants: [...own, ...scopes.map((name) => scopePrefix + name)], expiresAtMs: exp * 1000 };
}
