import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

export const token = "admin-token";

/** Mounts a listener on a port of its own, and gives a function that calls it with the right token. */
export async function serveAdmin(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return async (route, body?, headers: Record<string, string> = { authorization: `Bearer ${token}` }) => {
    const [method, path] = route.split(" ");
    const sent = body === undefined ? {} : { body: typeof body === "string" ? body : JSON.stringify(body) };
    const response = await fetch(`http://127.0.0.1:${server.address().port}${path}`, { method, headers, ...sent });
    const text = await response.text();
    return { status: response.status, body: text.startsWith("{") ? JSON.parse(text) : text };
  };
}

export const adminOf = (agent) => serveAdmin(agent.adminHandler({ token }));

/** Calls a route of a rig's router, which must have been started with the token. */
export async function routerAdmin(r, route, body?) {
  const [method, url] = route.split(" ");
  const request = { method, url, body: JSON.stringify(body), headers: { authorization: `Bearer ${token}` } };
  const response = await r.clock.until(r.routerBackend.request(request));
  if (response.status !== 200) throw new Error(response.body);
  return JSON.parse(response.body);
}
