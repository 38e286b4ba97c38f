import { once } from "node:events";
import { createServer } from "node:http";
import { eventually } from "./eventually.ts";

export const added = (row) => `{"type":"ADD","data":${row}}`;

/**
 * A mock of Drasi Server's two endpoints, under `path`. While `status` is set, it answers everything with that. With
 * `replays`, each new stream begins with what `emit` was given, as on a server up to 0.2.2.
 */
export async function mockDrasiServer(scope, { path = "/api/v1", replays = false } = {}) {
  const streams = new Map();
  const eventOf = (sequence, diffs, queryId) => {
    const head = `"query_id":"${queryId}","sequence":${sequence},"timestamp":"${new Date(mock.now()).toISOString()}"`;
    return `data: {${head},"results":[${diffs}]}\n\n`;
  };
  const mock = {
    url: "",
    status: undefined,
    attempts: 0,
    results: '{"success":true,"data":[],"error":null}',
    streams,
    /** The server's clock. */
    now: () => Date.now(),
    history: [],
    /** Runs for each new stream. */
    onAttach: (response) => {
      if (replays) for (const event of mock.history) response.write(event);
    },
    stream: (queryId = "q") => eventually(() => streams.get(queryId)),
    /** Waits for a stream. */
    async send(sequence, diffs, queryId = "q") {
      (await mock.stream(queryId)).write(eventOf(sequence, diffs, queryId));
    },
    /** Makes a result of the query `q`, whether or not anybody is attached. */
    emit(sequence, diffs) {
      mock.history.push(eventOf(sequence, diffs, "q"));
      streams.get("q")?.write(mock.history.at(-1));
    },
    hangUp(queryId = "q") {
      streams.get(queryId).destroy();
      streams.delete(queryId);
    },
  };
  const server = createServer((request, response) => {
    const [, base, queryId, endpoint] = /^(.*)\/queries\/([^/]+)\/(attach|results)$/.exec(request.url) ?? [];
    if (endpoint === "attach") mock.attempts++;
    if (mock.status || base !== path) return response.writeHead(mock.status ?? 404).end();
    if (endpoint === "results") return response.end(mock.results);
    const date = new Date(mock.now()).toUTCString();
    response.writeHead(200, { "content-type": "text/event-stream", date }).flushHeaders();
    streams.set(queryId, response);
    response.on("close", () => streams.get(queryId) === response && streams.delete(queryId));
    mock.onAttach(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());
  mock.url = `http://127.0.0.1:${server.address().port}`;
  return mock;
}
