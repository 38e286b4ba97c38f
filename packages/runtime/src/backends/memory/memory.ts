import type { Backend } from "../../ports/backend.ts";
import { systemClock } from "../../ports/clock.ts";
import { postInProcess } from "../router-request.ts";
import { ServiceHost } from "../service-host.ts";
import { MemoryBroker } from "./broker.ts";
import { MemoryStore } from "./store.ts";

/** A backend that keeps nothing past the process. Agents on it reach the router that shares it. */
export function memory(): Backend {
  const broker = new MemoryBroker({ clock: systemClock, random: Math.random });
  const services = new ServiceHost({ consume: (sink) => broker.consume(sink) });
  return {
    state: new MemoryStore(),
    publisher: broker,
    clock: systemClock,
    random: Math.random,
    brokerName: "memory",
    url: undefined,
    isLocal: true,
    register: (spec) => services.register(spec),
    async callRouter(call) {
      const { callTool, localAddress } = await import("../router-client.ts");
      const address = localAddress((request) => services.routes.request(request));
      return callTool(address, call);
    },
    postToRouter: (request) => postInProcess(services.routes, request),
    close: () => services.close(),
  };
}
