import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { eventRoute, packChanges, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { recordingLogger } from "@drasi-agent-router/runtime/testing";
import { eventually, testScope } from "./index.ts";
import { connectEvents, Endpoint } from "./mcp-events.ts";
import { RawClient } from "./mcp-gateway.ts";

export const tokens = { ann: "ann-0123456789abcdef", bob: "bob-0123456789abcdef" };
export const adminToken = "admin-0123456789abcdef";

/** A whole MCP reaction in this process, on a SQLite file, with one webhook endpoint that it trusts. */
export class LiveReaction {
  log = recordingLogger();
  #sequence = 0;

  static async start(queries, options = {}) {
    const [scope, live] = [testScope(), new LiveReaction()];
    const [folder, drafts] = [scope.directory(), scope.directory()];
    Object.assign(live, { scope, folder, drafts, options, endpoint: await Endpoint.start(scope) });
    for (const [id, config] of Object.entries(queries)) live.#write(id, config);
    scope.defer(() => live.reaction?.stop());
    await live.restart();
    return live;
  }

  get url() {
    return this.reaction.url;
  }

  /** It gets a new port, so no earlier client can reach it. */
  async restart(options = this.options) {
    await this.reaction?.stop();
    const webhookTrustedOrigins = [this.endpoint.origin];
    const gateway = { port: 0, auth: { tokens }, webhookTrustedOrigins, ...options.gateway };
    this.backend = embedded({ path: join(this.drafts, "live.db"), port: 0 });
    const { backend, folder, log } = this;
    this.reaction = createMcpReaction({ backend, queryConfigPath: folder, adminToken, log, ...options, gateway });
    await this.reaction.start();
  }

  /** Saves a query's file, and waits until the reaction has read it. */
  async define(id, config) {
    const reloads = () => this.log.lines.filter(({ message }) => message === "Reloaded the query files.").length;
    const before = reloads();
    this.#write(id, config);
    await eventually(() => reloads() > before);
  }

  /** One packed event. A change's rows are objects, or JSON text. */
  async emit(queryId, changes, sequence = ++this.#sequence) {
    const asText = (row) => (typeof row === "object" ? JSON.stringify(row) : row);
    const texts = changes.map(({ before, after }) => ({ before: asText(before), after: asText(after) }));
    const json = packChanges({ queryId, sequence, sourceTimeMs: 5, changes: texts });
    await this.post(eventRoute(queryId), wrapPackedEvent({ id: `${sequence}`, queryId, json }));
  }

  insert(queryId, ...ids) {
    return this.emit(
      queryId,
      ids.map((id) => ({ after: { id } })),
    );
  }

  post(path, body, token) {
    const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    return fetch(this.backend.url + path, { method: "POST", headers, body });
  }

  async forget(query_id, key) {
    return (await this.post("/admin/history/forget", JSON.stringify({ query_id, key }), adminToken)).json();
  }

  connect(options = {}) {
    return connectEvents(this.scope, { url: this.url, token: tokens.ann, endpoint: this.endpoint, ...options });
  }

  /** A 2026-07-28 request by hand. Resolves with the response, unread. */
  send(method, params, token = tokens.ann) {
    const version = "2026-07-28";
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": version,
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    const named = params.name && { "mcp-name": params.name };
    const headers = { "mcp-protocol-version": version, "mcp-method": method, connection: "close", ...named };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } });
    return new RawClient(this.url, token).send("POST", headers, body);
  }

  /** Resolves with the result, or the error. */
  async call(method, params, token) {
    const { result, error } = JSON.parse(Buffer.concat(await (await this.send(method, params, token)).toArray()));
    return result ?? error;
  }

  #write(id, config) {
    writeFileSync(join(this.drafts, id), JSON.stringify(config));
    renameSync(join(this.drafts, id), join(this.folder, id));
  }
}

export const idsOf = ({ events }) => events.map(({ data }) => (data.after ?? data.before).id);
export const range = (count, first = 0) => Array.from({ length: count }, (_, index) => first + index);
export const ascending = (numbers) => numbers.toSorted((a, b) => a - b);
