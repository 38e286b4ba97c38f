import { isIP } from "node:net";
import { ConfigError, type HttpRequest, isLoopback } from "@drasi-agent-router/runtime";

export interface SiteOptions {
  /** Those of a proxy or a name by which browsers reach the console, such as `https://ops.example.com`. */
  readonly origins: readonly string[];
  readonly hasToken: boolean;
}

/** Keeps other sites' pages from using the console through a browser that can reach it. */
export class SiteGuard {
  readonly #origins: readonly URL[];
  readonly #hasToken: boolean;

  /** Throws a `ConfigError` for a bad origin. */
  constructor({ origins, hasToken }: SiteOptions) {
    this.#origins = origins.map(readOrigin);
    this.#hasToken = hasToken;
    if (!hasToken && this.#origins.some(({ host }) => !isLoopback(host))) {
      throw new ConfigError("Without ADMIN_TOKEN the console serves only loopback. Set it, or leave out --origin.");
    }
  }

  /** A page can point its own name at our port (DNS rebinding). It cannot do that with a bare address. */
  hostFault({ host }: HttpRequest["headers"]): string | undefined {
    const given = String(host ?? "").toLowerCase();
    const isAddress = isIP(given.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1")) !== 0;
    if (isLoopback(given) || (this.#hasToken && isAddress) || this.#origins.some((each) => each.host === given)) {
      return undefined;
    }
    return this.#hasToken
      ? "The console does not know this host name. Start it with --origin set to the address that you opened."
      : "Without ADMIN_TOKEN the console serves only loopback.";
  }

  /** A cookie goes to every port of its host, so even a page on another local port is another site. */
  callerFault({ method, headers }: HttpRequest): string | undefined {
    const { host, origin, "sec-fetch-site": site = "none", "content-type": type } = headers;
    const own = [`http://${String(host)}`, `https://${String(host)}`, ...this.#origins.map((each) => each.origin)];
    if ((origin !== undefined && !own.includes(String(origin))) || (site !== "same-origin" && site !== "none")) {
      return "The request came from another origin. If that is your proxy's, start the console with --origin.";
    }
    // No form can send this type, and no other site's script may without our leave.
    const isJson = /^application\/json\s*(;|$)/i.test(String(type));
    return method === "GET" || isJson ? undefined : "The content type must be application/json.";
  }
}

function readOrigin(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url;
  throw new ConfigError("--origin must be a scheme and a host with no path, such as https://ops.example.com.");
}
