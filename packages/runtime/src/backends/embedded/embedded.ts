import { statSync } from "node:fs";
import { resolve } from "node:path";
import { ConfigError } from "../../errors.ts";
import { knownOptions } from "../../known-options.ts";
import type { Backend } from "../../ports/backend.ts";
import { systemClock } from "../../ports/clock.ts";
import { jsonResponse } from "../../ports/http.ts";
import { isLoopback, refuseOtherHost } from "../browser-guard.ts";
import { checkedPort, type Guard, HttpHost } from "../http-host.ts";
import { postInProcess, postOverHttp } from "../router-request.ts";
import { ServiceHost } from "../service-host.ts";
import { EmbeddedBroker } from "./broker.ts";
import { DatabaseFile } from "./database.ts";
import { embeddedState, embeddedStateIndex } from "./state.ts";

export interface EmbeddedOptions {
  /** The SQLite file, made if it is missing. A router and its agents share one, on a local disk. */
  readonly path: string;
  /** Where the router listens, such as `http://127.0.0.1:8000`. Not needed if the router shares this backend. */
  readonly routerUrl?: string | undefined;
  /** Without one, nothing listens. 0 means any free port. */
  readonly port?: number | undefined;
  /** The address to listen on. The default is 127.0.0.1. */
  readonly host?: string | undefined;
}

const refuseUnknownOptions = knownOptions<EmbeddedOptions>("embedded", {
  path: true,
  routerUrl: true,
  port: true,
  host: true,
});

/** Inboxes are in the file, so an agent that opened another would subscribe and then hear nothing. */
const fileHeader = "drasi-embedded-file";
const otherFile = jsonResponse(421, { code: "other_file", message: "This router uses another SQLite file." });

/** State and topics in one SQLite file, which several processes on a machine may share. */
export function embedded(options: EmbeddedOptions): Backend {
  refuseUnknownOptions(options);
  const { path, routerUrl, port, host: address = "127.0.0.1" } = options;
  if (!path) throw new ConfigError("path must name the SQLite file.");
  const baseUrl = routerUrl === undefined ? undefined : baseUrlOf(routerUrl);
  const fullPath = resolve(path);
  const file = new DatabaseFile(fullPath);
  const fileId = (): string => `${statSync(fullPath, { bigint: true, throwIfNoEntry: false })?.ino}`;
  const otherFileAdvice = `The router does not use the file ${JSON.stringify(fullPath)}. Give both the same path.`;
  const isLocal = isLoopback(address);
  const guard: Guard = (_route, headers) =>
    (isLocal ? refuseOtherHost(headers) : undefined) ??
    (fileHeader in headers && headers[fileHeader] !== fileId() ? otherFile : undefined);
  const broker = new EmbeddedBroker(file, systemClock);
  const services: ServiceHost = new ServiceHost({
    open: () => file.use(() => {}),
    listen: async () => host?.listen(),
    consume: (sink) => broker.consume(sink),
    async close() {
      await host?.close();
      await file.close();
    },
  });
  const { routes } = services;
  const host =
    port === undefined ? undefined : new HttpHost({ host: address, port: checkedPort("port", port, 0), routes, guard });
  return {
    state: embeddedState(file),
    stateIndex: embeddedStateIndex(file),
    publisher: broker,
    topics: broker,
    clock: systemClock,
    random: Math.random,
    brokerName: "embedded",
    isLocal,
    get url() {
      return host?.url;
    },
    register: (spec) => services.register(spec),
    async callRouter(call) {
      if (!baseUrl && !routes.serves("POST", "/mcp")) {
        throw new ConfigError("routerUrl must be set, since no router shares this backend.");
      }
      const { callTool, localAddress } = await import("../router-client.ts");
      if (!baseUrl)
        return callTool(
          localAddress((request) => routes.request(request)),
          call,
        );
      await file.use(() => {});
      const misconfigurations = { [otherFile.status]: otherFileAdvice };
      return callTool({ url: `${baseUrl}/mcp`, headers: { [fileHeader]: fileId() }, misconfigurations }, call);
    },
    async postToRouter(request) {
      if (!baseUrl) return postInProcess(routes, request);
      await file.use(() => {});
      const response = await postOverHttp({ baseUrl, headers: { [fileHeader]: fileId() } }, request);
      if (response.status === otherFile.status) throw new ConfigError(otherFileAdvice);
      return response;
    },
    callRoute: (request) => routes.request(request),
    close: () => services.close(),
  };
}

function baseUrlOf(routerUrl: string): string {
  const url = URL.canParse(routerUrl) ? new URL(routerUrl) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw new ConfigError("routerUrl must be a plain http or https URL, such as http://127.0.0.1:8000.");
  }
  return `${url.origin}${url.pathname.replace(/(\/mcp)?\/?$/, "")}`;
}
