import { unescape } from "node:querystring";
import { ReadError } from "@drasi-agent-router/reaction";
import { describeError } from "@drasi-agent-router/runtime";
import {
  INTERNAL_ERROR,
  ProtocolError,
  type ReadResourceResult,
  ResourceNotFoundError,
  type Server,
} from "@modelcontextprotocol/server";
import { checkAccess } from "./access.ts";
import type { Answer } from "./answer.ts";
import { maySee, type Principal } from "./auth.ts";
import { uriPrefix } from "./frames.ts";
import type { Hub } from "./hub.ts";
import type { Session } from "./session.ts";

/** One POST, as its handlers see it. */
export interface Asked {
  readonly hub: Hub;
  readonly principal: Principal;
  readonly answer: Answer;
}

const mimeType = "application/json";

function queryIdOf({ feed }: Hub, principal: Principal, uri: string): string {
  const id = uri.startsWith(uriPrefix) ? uri.slice(uriPrefix.length) : "";
  return maySee(principal, feed.queries.get(id)) ? id : unescape(id);
}

/** Returns the query's ID. A query that the principal may not see gets the very answer that a missing one does. */
export function findQuery(hub: Hub, principal: Principal, uri: string): string {
  const id = queryIdOf(hub, principal, uri);
  if (checkAccess(hub, principal, id)) return id;
  throw new ResourceNotFoundError(uri, "Query not found");
}

/** All that outlasts the request is in the session. */
export function serveResources(server: Server, asked: Asked, session?: Session): void {
  const { hub, principal } = asked;
  server.registerCapabilities({ resources: { subscribe: true, listChanged: true } });
  server.setRequestHandler("resources/list", () => {
    hub.log.info({ audit: "list", principal: principal.name }, "MCP audit");
    const resources = [...hub.feed.queries.values()]
      .filter((query) => maySee(principal, query))
      .map(({ id, title, description }) => ({ uri: uriPrefix + id, name: id, title, description, mimeType }));
    return { resources };
  });
  server.setRequestHandler("resources/templates/list", () => ({ resourceTemplates: [] }));
  server.setRequestHandler("resources/read", ({ params }) => read(asked, params.uri));
  if (!session) return;
  server.setRequestHandler("resources/subscribe", ({ params }) => {
    hub.subscribe(session, findQuery(hub, principal, params.uri));
    return {};
  });
  server.setRequestHandler("resources/unsubscribe", ({ params }) => {
    session.unsubscribe(queryIdOf(hub, principal, params.uri));
    return {};
  });
}

async function read({ hub, principal, answer }: Asked, uri: string): Promise<ReadResourceResult> {
  const queryId = findQuery(hub, principal, uri);
  hub.log.info({ audit: "read", principal: principal.name, queryId }, "MCP audit");
  const reading = answer.read(() => hub.feed.read(queryId));
  const { text, sequence } = await reading.catch((error: unknown) => {
    if (error instanceof ReadError) throw new ProtocolError(INTERNAL_ERROR, error.message, { reason: error.code });
    hub.log.error({ queryId, cause: describeError(error) }, "Could not read a query's rows.");
    throw new ProtocolError(INTERNAL_ERROR, "The query could not be read.");
  });
  // Access may have been taken away during the read.
  findQuery(hub, principal, uri);
  const contents = [{ uri, mimeType, text }];
  return sequence === undefined ? { contents } : { contents, _meta: { "drasi-agent-router/read": { sequence } } };
}
