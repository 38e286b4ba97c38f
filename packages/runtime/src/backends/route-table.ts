import { unescape } from "node:querystring";
import { ConfigError } from "../errors.ts";
import { type HttpRequest, type HttpResponse, jsonResponse, type LocalRequest } from "../ports/http.ts";

export interface Endpoint {
  readonly bodyBytesMax: number;
  /** As in `Route`. */
  readonly checksSite?: boolean | undefined;
  /** Never rejects. */
  handle(request: HttpRequest): Promise<HttpResponse>;
  /** Reads the body as it arrives, with no limit but its own. Gives nothing, having read nothing, to leave it to `handle`. */
  handleStream?(headers: HttpRequest["headers"], body: AsyncIterable<Buffer>): Promise<HttpResponse> | undefined;
  /** The answer to a body that is longer than `bodyBytesMax`. */
  oversize(): HttpResponse;
}

export interface Mount {
  readonly method: string;
  readonly path: string;
  readonly isPrefix: boolean;
  readonly endpoint: Endpoint;
  /** A stopped service's mounts still answer, since a 404 makes a sidecar drop the message, but may be replaced. */
  isVacant(): boolean;
}

/** An endpoint that ignores the request. */
export function fixedEndpoint(answer: () => HttpResponse): Endpoint {
  return { bodyBytesMax: 0, handle: () => Promise.resolve(answer()), oversize: answer };
}

const notFound = fixedEndpoint(() =>
  jsonResponse(404, { code: "not_found", missing: "route", message: "No such route." }),
);

/** Paths are compared decoded, because a sidecar may encode a route differently from the way that it was given. */
export function decodedPath(url: string): string {
  const queryAt = url.indexOf("?");
  const path = queryAt < 0 ? url : url.slice(0, queryAt);
  return path.includes("%") ? unescape(path) : path;
}

export function queryOf(url: string): URLSearchParams {
  const queryAt = url.indexOf("?");
  return new URLSearchParams(queryAt < 0 ? undefined : url.slice(queryAt));
}

export class RouteTable {
  readonly #exact = new Map<string, Map<string, Mount>>();
  readonly #prefixes = new Map<string, Map<string, Mount>>();

  /** Adds all of the mounts, or throws and adds none. */
  add(mounts: readonly Mount[]): void {
    const seen = new Set<string>();
    for (const mount of mounts) {
      const name = `${mount.method} ${decodedPath(mount.path)}${mount.isPrefix ? "*" : ""}`;
      const holder = this.#tableFor(mount).get(decodedPath(mount.path))?.get(mount.method);
      if (seen.has(name) || holder?.isVacant() === false) {
        throw new ConfigError(`The route ${JSON.stringify(name)} is already taken on this backend.`);
      }
      seen.add(name);
    }
    for (const mount of mounts) {
      const table = this.#tableFor(mount);
      const path = decodedPath(mount.path);
      table.set(path, (table.get(path) ?? new Map<string, Mount>()).set(mount.method, mount));
    }
  }

  serves(method: string, path: string): boolean {
    return this.#exact.get(path)?.get(method)?.isVacant() === false;
  }

  /** Takes a decoded path. An exact path wins, then the longest prefix; failing both, the endpoint refuses. */
  find(method: string, path: string): Endpoint {
    const exact = this.#exact.get(path);
    const hit = exact?.get(method);
    if (hit) return hit.endpoint;
    const prefixed = [...this.#prefixes]
      .filter(([prefix]) => path.startsWith(prefix))
      .sort(([a], [b]) => b.length - a.length);
    const mounts = [...(exact?.values() ?? []), ...prefixed.flatMap(([, byMethod]) => [...byMethod.values()])];
    if (mounts.length === 0) return notFound;
    return (
      mounts.find((mount) => mount.method === method)?.endpoint ??
      fixedEndpoint(() => ({
        ...jsonResponse(405, { code: "method_not_allowed", message: "This route does not take that method." }),
        headers: { allow: [...new Set(mounts.map((mount) => mount.method))].join(", ") },
      }))
    );
  }

  /** Answers a request that is already in memory, with no socket. */
  request({ method, url, headers = {}, body = "" }: LocalRequest): Promise<HttpResponse> {
    const endpoint = this.find(method, decodedPath(url));
    const bytes = Buffer.from(body);
    if (bytes.length > endpoint.bodyBytesMax) return Promise.resolve(endpoint.oversize());
    const lowered = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
    return endpoint.handle({ method, url, query: queryOf(url), headers: lowered, body: bytes });
  }

  #tableFor(mount: Mount): Map<string, Map<string, Mount>> {
    return mount.isPrefix ? this.#prefixes : this.#exact;
  }
}
