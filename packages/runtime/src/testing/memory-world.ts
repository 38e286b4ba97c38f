import { MemoryBroker } from "../backends/memory/broker.ts";
import { MemoryStore } from "../backends/memory/store.ts";
import { callTool, localAddress } from "../backends/router-client.ts";
import { CodedError } from "../errors.ts";
import type { RouterCall, RouterRequest, ToolResult } from "../ports/backend.ts";
import { type Clock, type Random, systemClock } from "../ports/clock.ts";
import type { HttpResponse } from "../ports/http.ts";
import type { Publisher } from "../ports/messaging.ts";
import type { StateStore } from "../ports/state.ts";
import { seededRandom } from "./seeded-random.ts";
import { type MemoryBackend, SimulatedProcess, type WorldCall } from "./simulated-process.ts";

/**
 * Stands between a process and the store or broker. Return `proceed()` to let the call through; throw before or after
 * it for a failure or a lost reply; never settle for a timeout; keep `proceed` and call it later for a late write.
 */
export type Interceptor = (call: WorldCall, proceed: () => Promise<unknown>) => Promise<unknown>;

/** How a process reaches a router. By default each call goes to the latest process that serves `POST /mcp`. */
interface RouterRoutes {
  readonly router: ((call: RouterCall) => Promise<ToolResult>) | undefined;
  readonly postToRouter: ((request: RouterRequest) => Promise<HttpResponse>) | undefined;
}

/** One store and one broker, which outlive the simulated processes that use them. */
export interface MemoryWorld {
  /** The store itself: no interceptor sees these calls. */
  readonly state: StateStore & { keys(): string[] };
  /** The broker itself: no interceptor sees these calls. */
  readonly publisher: Publisher;
  /** Everything ever published or dead-lettered to the topic, in order. */
  messages(topic: string): string[];
  /** A new process. */
  backend(routes?: Partial<RouterRoutes>): MemoryBackend;
  /** The first added is the outermost. Returns a function that removes it. */
  intercept(interceptor: Interceptor): () => void;
}

export function memoryWorld(options: { readonly clock?: Clock; readonly random?: Random } = {}): MemoryWorld {
  const { clock = systemClock, random = seededRandom(0) } = options;
  const published = new Map<string, string[]>();
  const onPublish = (topic: string, message: string): void => {
    const messages = published.get(topic) ?? [];
    published.set(topic, messages);
    messages.push(message);
  };
  const store = new MemoryStore();
  const broker = new MemoryBroker({ clock, random, onPublish });
  const processes: SimulatedProcess[] = [];
  const interceptors = new Set<Interceptor>();

  function perform<T>(call: WorldCall, effect: () => Promise<T>): Promise<T> {
    const chain = [...interceptors].reduceRight<() => Promise<unknown>>(
      (proceed, interceptor) => async () => interceptor(call, proceed),
      effect,
    );
    return chain() as Promise<T>;
  }

  function runningRouter(): SimulatedProcess {
    const router = processes.findLast((process) => process.isRouter());
    if (!router) throw new CodedError("unreachable", "No router is running.");
    return router;
  }

  async function postToLatest({ path, body }: RouterRequest): Promise<HttpResponse> {
    // A function that stands in for a router has the three tools and no other route.
    if (!processes.some((process) => process.hasBeenRouter)) return { status: 404, body: "" };
    return runningRouter().request({ method: "POST", url: path, body });
  }

  async function callOverMcp(call: RouterCall): Promise<ToolResult> {
    const router = runningRouter();
    const address = localAddress((request) => router.request(request));
    return callTool(address, call);
  }

  return {
    state: store,
    publisher: broker,
    messages: (topic) => [...(published.get(topic) ?? [])],
    backend({ router = callOverMcp, postToRouter = postToLatest } = {}) {
      const process = new SimulatedProcess({ clock, random, store, broker, router, postToRouter, perform });
      processes.push(process);
      return process;
    },
    intercept(interceptor) {
      interceptors.add(interceptor);
      return () => void interceptors.delete(interceptor);
    },
  };
}
