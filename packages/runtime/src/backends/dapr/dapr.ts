import { ConfigError } from "../../errors.ts";
import type { Backend } from "../../ports/backend.ts";
import { systemClock } from "../../ports/clock.ts";
import { jsonResponse } from "../../ports/http.ts";
import { secretMatcher } from "../../secret.ts";
import { type Guard, HttpHost } from "../http-host.ts";
import { fixedEndpoint } from "../route-table.ts";
import { postOverHttp } from "../router-request.ts";
import { ServiceHost } from "../service-host.ts";
import { takeBulkDelivery } from "./bulk-delivery.ts";
import { GrpcBulk } from "./grpc-bulk.ts";
import type { SidecarFacts } from "./inspection.ts";
import { lossRisksOf, suitsBulkDelivery } from "./loss-risks.ts";
import { DaprPublisher } from "./publisher.ts";
import { awaitSidecar } from "./readiness.ts";
import { type DaprOptions, daprSettings } from "./settings.ts";
import { SidecarConnections } from "./sidecar.ts";
import { DaprState } from "./state.ts";
import { SubscriptionList } from "./subscription-list.ts";

const pathsWithoutToken = new Set(["/healthz", "/readyz", "/metrics"]);

/** State, messaging and calls to the router through a Dapr sidecar. */
export function dapr(options: DaprOptions): Backend {
  const { pubsubName, stateStoreName, bulk = true, sidecarWaitMs = 60_000 } = options;
  const { origin, grpcOrigin, port, inboxBatchSize, apiToken, appToken } = daprSettings(options);
  const headers = apiToken ? { "dapr-api-token": apiToken } : undefined;
  const jsonHeaders = { "content-type": "application/json", ...headers };
  const forState = new SidecarConnections(origin, jsonHeaders);
  const bulkWay = bulk && grpcOrigin ? new GrpcBulk(grpcOrigin, apiToken) : bulk;
  const publisher = new DaprPublisher({ origin, headers: jsonHeaders }, pubsubName, bulkWay, options.messageBytesMax);
  const subscriptionList = new SubscriptionList(pubsubName, options.pubsubNameByTopic);
  let facts: SidecarFacts | undefined;
  let closing = new AbortController();
  const services: ServiceHost = new ServiceHost({
    topicKey: ({ broker = pubsubName, topic }) => `${broker} ${topic}`,
    // A failed health check pauses every component. One with a component of its own is held back by `RETRY` alone.
    affectsHealthRoute: (spec) => subscriptionList.ownComponentOf(spec) === undefined,
    readBatch: takeBulkDelivery,
    open: async () => {
      if (!host.isListening) facts = await awaitSidecar(forState, { origin, waitMs: sidecarWaitMs }, closing.signal);
    },
    async listen() {
      if (!host.isListening) subscriptionList.assertTopicsKnown(services.specs());
      await host.listen();
    },
    async close() {
      closing.abort();
      closing = new AbortController();
      await host.close();
      await Promise.all([forState.close(), publisher.close()]);
    },
  });
  const endpoint = fixedEndpoint(() =>
    jsonResponse(
      200,
      subscriptionList.describe(services.specs(), suitsBulkDelivery(facts) ? inboxBatchSize : undefined),
    ),
  );
  services.routes.add([{ method: "GET", path: "/dapr/subscribe", isPrefix: false, endpoint, isVacant: () => false }]);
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
    lossRisks: () => lossRisksOf(facts, [stateStoreName, ...subscriptionList.componentsOf(services.specs())]),
    register(spec) {
      if (!host.isListening) return services.register(spec);
      throw new ConfigError("Dapr asks for subscriptions once. Create every agent on a backend before starting any.");
    },
    async callRouter(call) {
      const { callTool } = await import("../router-client.ts");
      return callTool({ url: `${invocationUrl(origin, call.routerId)}/mcp`, headers }, call);
    },
    postToRouter: (request) => postOverHttp({ baseUrl: invocationUrl(origin, request.routerId), headers }, request),
    close: () => services.close(),
  };
}

function invocationUrl(origin: string, routerId: string): string {
  return `${origin}/v1.0/invoke/${routerId.split("/").reverse().map(encodeURIComponent).join(".")}/method`;
}

function tokenGuard(token: string): Guard {
  const isToken = secretMatcher(token);
  const refusal = jsonResponse(401, { code: "unauthorized", message: "Send the app's token as dapr-api-token." });
  return (path, headers) =>
    pathsWithoutToken.has(path) || isToken(headers["dapr-api-token"]?.toString() ?? "") ? undefined : refusal;
}
