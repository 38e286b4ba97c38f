import type { Route } from "../ports/http.ts";
import { checkedPort, HttpHost } from "./http-host.ts";
import { ServiceHost } from "./service-host.ts";

export interface RouteServer {
  /** Where it listens, once it does. */
  readonly url: string | undefined;
  start(): Promise<void>;
  /** Finishes the requests in flight. */
  stop(): Promise<void>;
}

/** For a service that has routes, and needs no store and no broker. */
export function routeServer(routes: readonly Route[], { host, port }: { host: string; port: number }): RouteServer {
  const services: ServiceHost = new ServiceHost({ listen: () => http.listen(), close: () => http.close() });
  const http = new HttpHost({ host, port: checkedPort("port", port, 0), routes: services.routes });
  const registration = services.register({ subscriptions: [], routes });
  return {
    get url() {
      return http.url;
    },
    start: () => registration.start(),
    stop: () => registration.stop(),
  };
}
