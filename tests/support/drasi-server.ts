import { once } from "node:events";
import { createServer } from "node:http";
import { eventually } from "./eventually.ts";

export const added = (row) => `{"type":"ADD","data":${row}}`;

/** A mock of Drasi Server's two endpoints. While `status` is set, it answers everything with that. */
export async function mockDrasiServer(scope) {
  const streams = new Map();
  const mock = {
    url: "",
    status: undefined,
    attempts: 0,
    results: '{"success":true,"data":[],"error":null}',
    streams,
    stream: (queryId = "q") => eventually(() => streams.get(queryId)),
    async send(sequence, diffs, queryId = "q") {
      const head = `"query_id":"${queryId}","sequence":${sequence},"timestamp":"2026-01-01T00:00:00.5Z"`;
      (await mock.stream(queryId)).write(`data: {${head},"results":[${diffs}]}\n\n`);
    },
    hangUp(queryId = "q") {
      streams.get(queryId).destroy();
      streams.delete(queryId);
    },
  };
  const server = createServer((request, response) => {
    const [, queryId, endpoint] = /^\/api\/v1\/queries\/([^/]+)\/(attach|results)$/.exec(request.url) ?? [];
    if (endpoint === "attach") mock.attempts++;
    if (mock.status || !endpoint) return response.writeHead(mock.status ?? 404).end();
    if (endpoint === "results") return response.end(mock.results);
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    streams.set(queryId, response);
    response.on("close", () => streams.get(queryId) === response && streams.delete(queryId));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());
  mock.url = `http://127.0.0.1:${server.address().port}`;
  return mock;
}
