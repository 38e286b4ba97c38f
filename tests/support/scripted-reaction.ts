import { encodeJson } from "drasi-agent-router/contracts";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { onTestFinished } from "vitest";
import { manualClock, recordingLogger, seededRandom } from "../../packages/runtime/src/testing/index.ts";

/** An MCP reaction with no socket, whose faults a test can choose and whose time is a stepped clock's. */
export class ScriptedReaction {
  queries = ["parcels", "vans"];
  capabilities = { resources: { subscribe: true } };
  /** An HTTP status with which to answer everything. */
  failure;
  /** Gives `{ rows, sequence }`, or throws. */
  read = async () => ({ rows: [], sequence: 0 });
  readonly requests = [];
  readonly subscribed = new Set();
  #stream;
  #sessions = 0;
  #indexes = {};

  count(method) {
    return this.requests.filter((request) => request.method === method).length;
  }

  write(text) {
    this.#stream?.enqueue(new TextEncoder().encode(text));
  }

  /** The text of the query's next notification. */
  frame(queryId, operation, data, meta) {
    const index = (this.#indexes[queryId] = (this.#indexes[queryId] ?? 0) + 1);
    const change = { stream: "s", index, last: true, ...meta, sequence: String(meta?.sequence ?? index) };
    const params = { uri: `drasi://query/${queryId}`, operation, data, _meta: { "drasi-agent-router/change": change } };
    return `data: ${encodeJson({ jsonrpc: "2.0", method: "notifications/resources/updated", params })}\n\n`;
  }

  notify(queryId, ...rest) {
    this.write(this.frame(queryId, ...rest));
  }

  hangUp() {
    this.#stream?.close();
    this.#stream = undefined;
    this.subscribed.clear();
  }

  fetch = async (_, { method: verb, body, headers }) => {
    const { id, method = verb, params } = JSON.parse(body ?? "{}");
    this.requests.push({ method, headers: Object.fromEntries(headers) });
    if (this.failure) return new Response(null, { status: this.failure });
    if (verb === "GET") {
      const stream = new ReadableStream({ start: (controller) => (this.#stream = controller) });
      return new Response(stream, { headers: { "content-type": "text/event-stream" } });
    }
    if (id === undefined) return new Response(null, { status: 202 });
    const answer = await this.#answer(method, params).then(
      (result) => ({ result }),
      ({ message }) => ({ error: { code: -32603, message } }),
    );
    return Response.json({ jsonrpc: "2.0", id, ...answer }, { headers: { "mcp-session-id": `${this.#sessions}` } });
  };

  async #answer(method, params) {
    if (method === "initialize") {
      this.#sessions++;
      return {
        protocolVersion: "2025-06-18",
        capabilities: this.capabilities,
        serverInfo: { name: "s", version: "1" },
      };
    }
    if (method === "ping") return {};
    if (method === "resources/list") {
      const at = Number(params?.cursor ?? 0);
      const resources = this.queries.slice(at, at + 1).map((name) => ({ name, uri: `drasi://query/${name}` }));
      return { resources, nextCursor: at + 1 < this.queries.length ? `${at + 1}` : undefined };
    }
    const queryId = params.uri.split("/").at(-1);
    if (!this.queries.includes(queryId)) throw new Error("Query not found");
    if (method === "resources/subscribe") this.subscribed.add(queryId);
    if (method === "resources/unsubscribe") this.subscribed.delete(queryId);
    if (method !== "resources/read") return {};
    const { rows, sequence } = await this.read(queryId);
    const _meta = { "drasi-agent-router/read": { sequence: sequence?.toString() } };
    return { contents: [{ uri: params.uri, text: encodeJson(rows) }], _meta };
  }
}

/** A started client of a scripted reaction. `heard` has each call of a handler that the options leave alone. */
export async function liveRig(options = {}, server = new ScriptedReaction()) {
  const [clock, log, heard] = [manualClock(), recordingLogger(), []];
  const change = (name) => (queryId, data, info) =>
    heard.push([name, queryId, data, ...(info.reconstructed ? ["reconstructed"] : [])]);
  const client = createLiveClient({
    url: "http://127.0.0.1/",
    fetch: server.fetch,
    store: false,
    clock,
    log,
    random: seededRandom(1),
    onAdded: change("added"),
    onUpdated: change("updated"),
    onDeleted: change("deleted"),
    onGap: (queryId, reason) => heard.push(["gap", queryId, reason]),
    onError: (queryId, error) => heard.push(["error", queryId, error?.code ?? error]),
    onAlert: ({ queryId }) => heard.push(["alert", queryId]),
    ...options,
  });
  onTestFinished(() => client.close());
  await client.start();
  /** Lets the client read what was written, with the clock still. */
  const flush = async () => {
    for (let turn = 0; turn < 40; turn++) await clock.settle();
  };
  return { server, client, clock, log, heard, flush };
}
