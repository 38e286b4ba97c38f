import { CodedError } from "../errors.ts";
import type { RouterRequest } from "../ports/backend.ts";
import type { HttpResponse } from "../ports/http.ts";
import type { RouteTable } from "./route-table.ts";

const jsonHeaders = { "content-type": "application/json" };

/** Posts to the router whose routes are under `baseUrl`. */
export async function postOverHttp(
  { baseUrl, headers }: { baseUrl: string; headers: Readonly<Record<string, string>> | undefined },
  { routerId, path, body, timeoutMs }: RouterRequest,
): Promise<HttpResponse> {
  const [url, signal] = [baseUrl + path, AbortSignal.timeout(timeoutMs)];
  try {
    const init = { method: "POST", headers: { ...jsonHeaders, ...headers }, body, signal };
    const response = await fetch(url, { ...init, redirect: "manual" });
    return { status: response.status, body: await response.text() };
  } catch {
    if (signal.aborted) throw new CodedError("timeout", `The router ${routerId} did not answer in ${timeoutMs} ms.`);
    throw new CodedError("unreachable", `The router ${routerId} could not be called at ${url}. Is it running?`);
  }
}

/** Posts to the router that shares a backend with its caller. */
export async function postInProcess(
  routes: RouteTable,
  { routerId, path, body }: RouterRequest,
): Promise<HttpResponse> {
  if (!routes.serves("POST", "/mcp")) throw new CodedError("unreachable", `The router ${routerId} is not running.`);
  return routes.request({ method: "POST", url: path, headers: jsonHeaders, body });
}
