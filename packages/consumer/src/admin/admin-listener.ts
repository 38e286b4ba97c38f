import type { IncomingMessage, ServerResponse } from "node:http";
import {
  describeError,
  type HttpResponse,
  jsonResponse,
  type Logger,
  readBody,
  refuseOtherSite,
  type Route,
} from "@drasi-agent-router/runtime";

export type AdminListener = (request: IncomingMessage, response: ServerResponse) => void;

const bodyBytesMax = 1024 * 1024;

/** Serves routes on a server that is the user's own. */
export function listenerOf(routes: readonly Route[], log: Logger): AdminListener {
  return (request, response) => {
    void answer(routes, request)
      .catch((error: unknown) => {
        log.error({ error: describeError(error) }, "An admin request failed.");
        return jsonResponse(500, { code: "internal", message: "The request failed. See the agent's log." });
      })
      .then(({ status, headers, body }) => {
        if (!response.headersSent) response.writeHead(status, { "content-type": "application/json", ...headers });
        response.end(body);
      });
  };
}

async function answer(routes: readonly Route[], request: IncomingMessage): Promise<HttpResponse> {
  const { method = "GET", url = "/", headers } = request;
  const refusal = refuseOtherSite(headers);
  if (refusal) return refusal;
  const [path = ""] = url.split("?", 1);
  const route = routes.find((each) => each.path === path && each.method === method);
  if (!route) {
    const offered = routes.map((each) => `${each.method} ${each.path}`);
    return jsonResponse(404, {
      code: "not_found",
      missing: "route",
      message: "An agent has no such route.",
      routes: offered,
    });
  }
  const bytesMax = route.bodyBytesMax ?? bodyBytesMax;
  const body = await bodyOf(request, bytesMax);
  if (!body) return jsonResponse(413, { code: "too_large", message: `The body is at most ${bytesMax} bytes.` });
  return route.handle({ method, url, query: new URLSearchParams(url.slice(path.length)), headers, body });
}

async function bodyOf(request: IncomingMessage & { body?: unknown }, bytesMax: number): Promise<Buffer | undefined> {
  // A parser ahead of us, such as express.json(), has read the stream and left what it made of it.
  if (request.readableEnded) {
    const { body = "" } = request;
    return Buffer.isBuffer(body) ? body : Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
  }
  return readBody(request, bytesMax);
}
