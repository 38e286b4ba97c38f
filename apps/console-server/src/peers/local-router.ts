import { type Client, createClient, type RouterApi, readAnswer, routerRoutes } from "@drasi-agent-router/admin";
import type { Backend } from "@drasi-agent-router/runtime";
import type { Peer } from "./http-peer.ts";

/** The router in this process. Calling it over HTTP would take time from its routing. */
export function routerIn(callRoute: NonNullable<Backend["callRoute"]>, tokens: Peer["headers"]): Client<RouterApi> {
  const headers = { "content-type": "application/json", ...tokens };
  return createClient<RouterApi>(routerRoutes, async ({ method, url, body }) => {
    const answer = await callRoute({ method, url, headers, body });
    return readAnswer({ status: answer.status, text: answer.body }, "The router");
  });
}
