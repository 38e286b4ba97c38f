import type { IncomingHttpHeaders } from "node:http";
import { type HttpResponse, jsonResponse } from "../ports/http.ts";

const refusal = jsonResponse(403, { code: "forbidden", message: "The Host or Origin is not this server's." });

/** Takes an address to listen on, or a Host header. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[::1\]|::1)(:\d+)?$/i.test(host);
}

/** Any web page can post to a port that its browser reaches. The browser names the page's site in Origin. */
export function refuseOtherSite({ host, origin }: IncomingHttpHeaders): HttpResponse | undefined {
  return origin === undefined || origin === `http://${host}` || origin === `https://${host}` ? undefined : refusal;
}

/** A page can point its own name at a local port (DNS rebinding). Only the Host then gives it away. */
export function refuseOtherHost({ host = "" }: IncomingHttpHeaders): HttpResponse | undefined {
  return isLoopback(host) ? undefined : refusal;
}

/** For a port that may have no authentication: the only page that passes is one that it served itself, on loopback. */
export function refuseForeignOrigin(headers: IncomingHttpHeaders): HttpResponse | undefined {
  return headers.origin === undefined ? undefined : (refuseOtherSite(headers) ?? refuseOtherHost(headers));
}
