import { hash, randomBytes } from "node:crypto";
import { CallError } from "@drasi-agent-router/admin";
import { type Clock, ConfigError, type HttpRequest, secretMatcher } from "@drasi-agent-router/runtime";

export type Role = "admin" | "viewer";

export interface Visitor {
  readonly role: Role;
  /** Tells sessions apart in the audit. It cannot be used to sign in. */
  readonly session: string;
}

export interface Tokens {
  readonly adminToken?: string | undefined;
  /** Shows no rows, and cannot act. */
  readonly viewToken?: string | undefined;
}

export const sessionLimits = {
  ageMsMax: 43_200_000,
  perRoleMax: 1_000,
  failuresMax: 20,
  failuresPeriodMs: 60_000,
} as const;

type Headers = HttpRequest["headers"];

/** Who is signed in. They are kept in memory, so signing out takes effect at once, and a restart signs everyone out. */
export class Sessions {
  readonly needsToken: boolean;
  readonly #clock: Clock;
  readonly #roles: [Role, (token: string) => boolean][];
  /** When each session ends, by the hash of its cookie, oldest first. Viewers cannot crowd admins out. */
  readonly #ends = { admin: new Map<string, number>(), viewer: new Map<string, number>() };
  #failedAt: number[] = [];

  /** Throws a `ConfigError` if the tokens cannot work together. */
  constructor({ adminToken, viewToken }: Tokens, clock: Clock) {
    if (adminToken === "" || viewToken === "") throw new ConfigError("A token must not be empty.");
    if (viewToken !== undefined && (adminToken === undefined || adminToken === viewToken)) {
      throw new ConfigError("VIEW_TOKEN needs ADMIN_TOKEN too, and the two must differ.");
    }
    this.needsToken = adminToken !== undefined;
    this.#clock = clock;
    this.#roles = [];
    if (adminToken !== undefined) this.#roles.push(["admin", secretMatcher(adminToken)]);
    if (viewToken !== undefined) this.#roles.push(["viewer", secretMatcher(viewToken)]);
  }

  visitorOf(headers: Headers): Visitor | undefined {
    if (!this.needsToken) return { role: "admin", session: "local" };
    for (const digest of digestsIn(headers)) {
      const role = (["admin", "viewer"] as const).find(
        (each) => (this.#ends[each].get(digest) ?? 0) > this.#clock.now(),
      );
      if (role) return { role, session: digest.slice(0, 8) };
    }
    return undefined;
  }

  /** Throws a `CallError` for a wrong token, and for any token after too many wrong ones. */
  signIn(token: string, headers: Headers): { visitor: Visitor; cookie: string } {
    const now = this.#clock.now();
    this.#failedAt = this.#failedAt.filter((at) => Math.abs(now - at) < sessionLimits.failuresPeriodMs);
    if (this.#failedAt.length >= sessionLimits.failuresMax) {
      throw new CallError(429, { code: "too_many_tries", message: "Too many wrong tokens. Try again in a minute." });
    }
    const [role] = this.#roles.find(([, matches]) => matches(token.trim())) ?? [];
    if (!role) {
      this.#failedAt.push(now);
      throw new CallError(401, { code: "unauthorized", message: "That is neither the admin nor the view-only token." });
    }
    this.signOut(headers);
    const secret = randomBytes(32).toString("base64url");
    const ends = this.#ends[role].set(digestOf(secret), now + sessionLimits.ageMsMax);
    if (ends.size > sessionLimits.perRoleMax) ends.delete(ends.keys().next().value as string);
    const visitor = { role, session: digestOf(secret).slice(0, 8) };
    return { visitor, cookie: cookieOf(secret, headers) };
  }

  /** The browser keeps the cookie, which then opens nothing. */
  signOut(headers: Headers): void {
    for (const digest of digestsIn(headers)) for (const ends of Object.values(this.#ends)) ends.delete(digest);
  }
}

const digestOf = (text: string): string => hash("sha256", text, "base64url");

/** A host's ports share their cookies, so each console has a name of its own. */
const cookieName = ({ host }: Headers): string => `drasi-console-${digestOf(String(host)).slice(0, 8)}`;

/** With no Path, the browser sends it only to the folder of the route that set it, under whatever prefix that has. */
function cookieOf(value: string, headers: Headers): string {
  const secure = String(headers.origin).startsWith("https:") ? "; Secure" : "";
  return `${cookieName(headers)}=${value}; Max-Age=${sessionLimits.ageMsMax / 1000}; HttpOnly; SameSite=Strict${secure}`;
}

function digestsIn(headers: Headers): string[] {
  const start = `${cookieName(headers)}=`;
  const pairs = String(headers.cookie ?? "").split(/;\s*/);
  return pairs.filter((pair) => pair.startsWith(start)).map((pair) => digestOf(pair.slice(start.length)));
}
