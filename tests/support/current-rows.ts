import { once } from "node:events";
import { createServer } from "node:http";
import { packChanges, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { RouterRows } from "../../packages/consumer/src/subscriptions/router-rows.ts";

export const reader = { namespace: "apps", app_id: "depot", agent_name: "Reader" };

/** The client that an agent on this backend has. */
export const rowsClient = (backend, { routerId = "local/router", subscriber = reader } = {}) =>
  new RouterRows({ backend, routerId, subscriber });

/** Every page of one read. `between` runs after each but the last. */
export async function readPages(client, request = {}, between = (): unknown => undefined) {
  const pages = [];
  for (let after; ; after = pages.at(-1).rows.at(-1).position) {
    pages.push(await client.page({ queryId: "q", ...request, after }));
    if (pages.at(-1).isLast) return pages;
    await between();
  }
}

export const textsOf = (pages) => pages.flatMap(({ rows }) => rows.map(({ json }) => json)).sort();
export const readRows = async (client, request = {}) => textsOf(await readPages(client, request));

/** Each `before` and `after` is JSON text. */
export const changeJson = (sequence, changes, queryId = "q") =>
  packChanges({ queryId, sequence, sourceTimeMs: sequence, changes });

export const signalJson = (sequence, kind, queryId = "q") =>
  JSON.stringify({ kind: "control", queryId, sequence, sourceTimeMs: sequence, controlSignal: { kind } });

export const cloudEvent = (json) => wrapPackedEvent({ id: "e", queryId: JSON.parse(json).queryId, json });

/** A mock of Drasi's API and view service. Set `sequence`, `state` and `rows`. */
export async function mockViewService(scope) {
  const mock = { sequence: 0, state: "running", rows: [], reads: 0, address: undefined };
  const server = createServer((request, response) => {
    if (request.url.startsWith("/v1/")) return response.end('{"spec":{"container":"default"}}');
    mock.reads++;
    const header = `{"header":{"sequence":${mock.sequence},"timestamp":1,"state":${JSON.stringify(mock.state)}}}`;
    response.end(`[${[header, ...mock.rows.map((row: string) => `{"data":${row}}`)].join()}]`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  mock.address = { apiUrl: url, viewUrl: `${url}/{container}` };
  return mock;
}
