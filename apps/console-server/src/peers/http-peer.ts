import {
  type AgentApi,
  type Api,
  agentRoutes,
  CallError,
  type Client,
  createClient,
  type RouterApi,
  type RouteTable,
  readAnswer,
  routerRoutes,
  type SchemaTable,
} from "@drasi-agent-router/admin";
import { agentAnswers, routerAnswers } from "@drasi-agent-router/admin/schemas";
import type { AgentFinder } from "./agent-finder.ts";

/** Where a router's or an agent's admin routes are. */
export interface Peer {
  /** With no closing slash, and no credentials. */
  readonly url: string;
  /** Its tokens. */
  readonly headers: Readonly<Record<string, string>>;
}

/** A screen must not wait long for a peer that hangs. What acts or searches may take longer. */
const timeoutsMs = { GET: 5_000, POST: 60_000 } as const;

export const routerAt = (peer: Peer): Client<RouterApi> =>
  clientOf<RouterApi>(peer, { who: "The router", routes: routerRoutes, schemas: routerAnswers });

export function agentsAt(peers: readonly Peer[]): AgentFinder {
  const contract = { who: "The agent", routes: agentRoutes, schemas: agentAnswers };
  const clients = new Map(peers.map((peer) => [peer.url, clientOf<AgentApi>(peer, contract)]));
  return {
    find: async () => Array.from(clients.keys(), (id) => ({ id, presence: "running", stamp: undefined })),
    clientOf: (id) => clients.get(id) as Client<AgentApi>,
  };
}

interface Contract<Operations extends Api> {
  readonly who: string;
  readonly routes: RouteTable<Operations>;
  readonly schemas: SchemaTable<Operations>;
}

function clientOf<Operations extends Api>(peer: Peer, contract: Contract<Operations>): Client<Operations> {
  const { who, routes, schemas } = contract;
  return createClient(routes, async ({ name, method, url, body, signal }) => {
    const { url: base, headers } = peer;
    const failure = (code: string, message: string): CallError => new CallError(502, { code, message });
    let answer: { status: number; text: string };
    try {
      const response = await fetch(base + url, {
        method,
        body,
        headers: { "content-type": "application/json", ...headers },
        // The tokens would go with a redirect.
        redirect: "manual",
        signal: signal ?? AbortSignal.timeout(timeoutsMs[method]),
      });
      answer = { status: response.status, text: await response.text() };
    } catch (error) {
      const { name: kind, cause } = error as { name: string; cause?: { code?: string } };
      throw failure("unreachable", `${who} does not answer at ${base} (${cause?.code ?? kind}).`);
    }
    // Passed on as they are, these would sign the visitor out.
    if (answer.status === 401 || answer.status === 403) {
      const advice = "Give it an admin token, and start the console with the same.";
      throw failure("access_refused", `${who} at ${base} refused the console (HTTP ${answer.status}). ${advice}`);
    }
    const { success, data } = schemas[name].safeParse(readAnswer(answer, `${who} at ${base}`));
    if (success) return data;
    throw failure("unreachable", `${who} at ${base} did not answer as expected. Check the URL, and its version.`);
  });
}
