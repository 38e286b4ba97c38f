import { CodedError, ConfigError } from "../../errors.ts";
import type { Backend } from "../../ports/backend.ts";
import { sleep, systemClock } from "../../ports/clock.ts";
import { jsonResponse } from "../../ports/http.ts";
import { secretMatcher } from "../../secret.ts";
import { type Guard, HttpHost } from "../http-host.ts";
import { ServiceHost } from "../service-host.ts";
import { GrpcBulk } from "./grpc-bulk.ts";
import { DaprPublisher } from "./publisher.ts";
import { type DaprOptions, daprSettings } from "./settings.ts";
import { SidecarConnections } from "./sidecar.ts";
import { DaprState } from "./state.ts";
import { SubscriptionList } from "./subscription-list.ts";

const sidecarPollMs = 100;
const sidecarProbeTimeoutMs = 2000;
const pathsWithoutToken = new Set(["/healthz", "/readyz", "/metrics"]);

/** State, messaging and calls to the router through a Dapr sidecar. */
export function dapr(options: DaprOptions): Backend {
  const { pubsubName, stateStoreName, bulk = true, sidecarWaitMs = 60_000 } = options;
  const { origin, grpcOrigin, port, apiToken, appToken } = daprSettings(options);
  const headers = apiToken ? { "dapr-api-token": apiToken } : undefined;
  const jsonHeaders = { "content-type": "application/json", ...headers };
  const forState = new SidecarConnections(origin, jsonHeaders);
  const bulkWay = bulk && grpcOrigin ? new GrpcBulk(grpcOrigin, apiToken) : bulk;
  const publisher = new DaprPublisher({ origin, headers: jsonHeaders }, pubsubName, bulkWay);
  const subscriptionList = new SubscriptionList(pubsubName, options.pubsubNameByTopic);
  let closing = new AbortController();
  const services: ServiceHost = new ServiceHost({
    topicKey: ({ broker = pubsubName, topic }) => `${broker} ${topic}`,
    // A failed health check pauses every component. One with a component of its own is held back by `RETRY` alone.
    affectsHealthRoute: (tenant) => subscriptionList.ownComponentOf(tenant) === undefined,
    open: async () => {
      if (!host.isListening && !(await sidecarAnswers(forState, sidecarWaitMs, closing.signal))) {
        const advice = "Start one, or set DAPR_HTTP_PORT to its port.";
        throw new CodedError("unreachable", `No Dapr sidecar was ready at ${origin} in ${sidecarWaitMs} ms. ${advice}`);
      }
    },
    async listen() {
      if (!host.isListening) subscriptionList.assertTopicsKnown(services.tenants());
      await host.listen();
    },
    async close() {
      closing.abort();
      closing = new AbortController();
      await host.close();
      await Promise.all([forState.close(), publisher.close()]);
    },
  });
  services.routes.add([subscriptionList.mount(() => services.tenants())]);
  const guard = appToken === undefined ? undefined : tokenGuard(appToken);
  const host = new HttpHost({ host: options.host ?? "127.0.0.1", port, routes: services.routes, guard });
  return {
    state: new DaprState(forState, stateStoreName),
    publisher,
    clock: systemClock,
    random: Math.random,
    brokerName: pubsubName,
    isLocal: false,
    get url() {
      return host.url;
    },
    register(tenant) {
      if (!host.isListening) return services.register(tenant);
      throw new ConfigError("Dapr asks for subscriptions once. Create every agent on a backend before starting any.");
    },
    async callRouter(call) {
      const { callTool } = await import("../router-client.ts");
      const target = call.routerId.split("/").reverse().map(encodeURIComponent).join(".");
      return callTool({ url: `${origin}/v1.0/invoke/${target}/method/mcp`, headers }, call);
    },
    close: () => services.close(),
  };
}

/** Plain `/v1.0/healthz` waits for our own port, which opens only after this. */
async function sidecarAnswers(sidecar: SidecarConnections, waitMs: number, signal: AbortSignal): Promise<boolean> {
  const deadlineMs = performance.now() + waitMs;
  while (!signal.aborted) {
    const probe = sidecar.send({ method: "GET", path: "/v1.0/healthz/outbound" }, sidecarProbeTimeoutMs);
    if ((await probe.catch(() => undefined))?.status === 204) return true;
    if (performance.now() >= deadlineMs) return false;
    await sleep(systemClock, sidecarPollMs, signal);
  }
  throw new CodedError("stopped", "It was stopped while it waited for the Dapr sidecar.");
}

function tokenGuard(token: string): Guard {
  const isToken = secretMatcher(token);
  const refusal = jsonResponse(401, { code: "unauthorized", message: "Send the app's token as dapr-api-token." });
  return (path, headers) =>
    pathsWithoutToken.has(path) || isToken(headers["dapr-api-token"]?.toString() ?? "") ? undefined : refusal;
}
