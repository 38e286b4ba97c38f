import { ConfigError, type HttpRequest, type HttpResponse, type Route } from "@drasi-agent-router/runtime";
import type { Api } from "./api.ts";
import type { SiteGuard } from "./site-guard.ts";
import { plainText, type StaticFiles } from "./static-files.ts";

const securityHeaders = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "cross-origin-opener-policy": "same-origin",
  "cache-control": "no-store",
};

/** Mounts the page and its API under `path`. Throws a `ConfigError` for a bad one. */
export function routesAt(
  path: string,
  { api, files, site }: { api: Api; files: StaticFiles; site: SiteGuard },
): Route[] {
  if (!/^(\/[\w~-][\w.~-]*)+$/.test(path)) {
    throw new ConfigError("The console's path must be like /ops/console, with no slash at its end.");
  }

  async function answer(request: HttpRequest): Promise<HttpResponse> {
    const rest = (request.url.split("?", 1)[0] as string).slice(path.length);
    if (rest.startsWith("/api/") || request.method !== "GET") return api.answer(rest, request);
    const fault = site.hostFault(request.headers);
    if (fault) return plainText(403, fault);
    // Relative, since a proxy may have taken a prefix off.
    if (rest === "") return { status: 302, headers: { location: `${path.split("/").at(-1)}/` }, body: "" };
    return files.answer(rest.slice(1), request);
  }

  async function handle(request: HttpRequest): Promise<HttpResponse> {
    const response = await answer(request);
    return { ...response, headers: { ...securityHeaders, ...response.headers } };
  }

  return [
    { method: "GET", path, checksSite: true, handle },
    { method: "GET", path: `${path}/*`, checksSite: true, handle },
    { method: "POST", path: `${path}/*`, checksSite: true, handle },
  ];
}
