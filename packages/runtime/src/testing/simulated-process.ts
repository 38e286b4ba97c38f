import type { MemoryBroker } from "../backends/memory/broker.ts";
import { ServiceHost } from "../backends/service-host.ts";
import { CodedError, StorageError } from "../errors.ts";
import type { Backend, RouterCall, RouterRequest, Registration, ServiceSpec, ToolResult } from "../ports/backend.ts";
import { type Clock, monotonicMs, type Random } from "../ports/clock.ts";
import type { HttpResponse, LocalRequest } from "../ports/http.ts";
import { PublishError, type Publisher } from "../ports/messaging.ts";
import type { StateStore } from "../ports/state.ts";

const stateTimeoutMs = 10_000;

export interface MemoryBackend extends Backend {
  /** Calls a route or a subscription's route with no socket. Rejects if the process crashes first. */
  request(request: LocalRequest): Promise<HttpResponse>;
  /** Its calls never settle, its timers never fire, and what it has not acknowledged is delivered again. */
  crash(): void;
}

export interface WorldCall {
  readonly kind: "get" | "put" | "delete" | "publish";
  /** For a publish, the topic. */
  readonly key: string;
  readonly value?: string;
  readonly backend: MemoryBackend;
}

/** What lies outside one process. */
export interface ProcessEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  readonly store: StateStore;
  readonly broker: MemoryBroker;
  readonly router: (call: RouterCall) => Promise<ToolResult>;
  readonly postToRouter: (request: RouterRequest) => Promise<HttpResponse>;
  readonly perform: <T>(call: WorldCall, effect: () => Promise<T>) => Promise<T>;
}

export class SimulatedProcess implements MemoryBackend {
  readonly brokerName: string = "memory";
  readonly url: undefined = undefined;
  readonly isLocal: boolean = true;
  readonly random: Random;
  /** Even if it has stopped or crashed since. */
  hasBeenRouter = false;
  readonly #world: ProcessEnvironment;
  readonly #services: ServiceHost;
  readonly #onCrash = new Set<() => void>();
  #hasCrashed = false;

  readonly clock: Clock = {
    now: () => this.#world.clock.now(),
    monotonic: () => monotonicMs(this.#world.clock),
    setTimer: (delayMs, callback) => {
      if (this.#hasCrashed) return () => {};
      const cancel = this.#untilCrash(
        this.#world.clock.setTimer(delayMs, () => {
          cancel();
          callback();
        }),
      );
      return cancel;
    },
  };

  readonly state: StateStore = {
    get: (key) => this.#stateCall({ kind: "get", key, backend: this }, () => this.#world.store.get(key)),
    put: (key, value, ifVersion) =>
      this.#stateCall({ kind: "put", key, value, backend: this }, () => this.#world.store.put(key, value, ifVersion)),
    delete: (key) => this.#stateCall({ kind: "delete", key, backend: this }, () => this.#world.store.delete(key)),
  };

  readonly publisher: Publisher = {
    publish: (key, value, { timeoutMs }) =>
      this.#call(
        () =>
          this.#world
            .perform({ kind: "publish", key, value, backend: this }, () => this.#world.broker.publish(key, value))
            .catch((error: unknown) => {
              throw error instanceof PublishError ? error : new PublishError("refused", "The broker refused.");
            }),
        timeoutMs,
        () => new PublishError("timeout", `The broker did not answer in ${timeoutMs} ms.`),
      ),
    publishAll: async (topic, messages, options) => {
      const results = await Promise.allSettled(messages.map((each) => this.publisher.publish(topic, each, options)));
      const failed = results.flatMap(({ status }, index) => (status === "rejected" ? [index] : []));
      if (failed.length === results.length && results[0]?.status === "rejected") throw results[0].reason;
      return failed;
    },
  };

  constructor(world: ProcessEnvironment) {
    this.#world = world;
    this.random = world.random;
    this.#services = new ServiceHost({
      consume: (sink) => (this.#hasCrashed ? () => {} : this.#untilCrash(world.broker.consume(sink))),
    });
  }

  register(spec: ServiceSpec): Registration {
    this.hasBeenRouter ||= spec.routes?.some(({ path }) => path === "/mcp") ?? false;
    return this.#services.register(spec);
  }

  callRouter(call: RouterCall): Promise<ToolResult> {
    const timedOut = (): Error => new CodedError("timeout", `The router did not answer in ${call.timeoutMs} ms.`);
    return this.#call(async () => this.#world.router(call), call.timeoutMs, timedOut);
  }

  postToRouter(request: RouterRequest): Promise<HttpResponse> {
    const timedOut = (): Error => new CodedError("timeout", `The router did not answer in ${request.timeoutMs} ms.`);
    return this.#call(() => this.#world.postToRouter(request), request.timeoutMs, timedOut);
  }

  close(): Promise<void> {
    return this.#services.close();
  }

  isRouter(): boolean {
    return !this.#hasCrashed && this.#services.routes.serves("POST", "/mcp");
  }

  request(request: LocalRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const hangUp = (): void => reject(new CodedError("unreachable", "The process has crashed."));
      if (this.#hasCrashed) return hangUp();
      this.#onCrash.add(hangUp);
      void this.#services.routes
        .request(request)
        .then(resolve, reject)
        .finally(() => this.#onCrash.delete(hangUp));
    });
  }

  crash(): void {
    this.#hasCrashed = true;
    for (const undo of this.#onCrash) undo();
    this.#onCrash.clear();
  }

  /** Returns a function that runs `undo` now. A crash runs it otherwise. */
  #untilCrash(undo: () => void): () => void {
    this.#onCrash.add(undo);
    return () => {
      if (this.#onCrash.delete(undo)) undo();
    };
  }

  #stateCall<T>(call: WorldCall, effect: () => Promise<T>): Promise<T> {
    const timedOut = (): Error => new StorageError("unavailable", `The store did not answer in ${stateTimeoutMs} ms.`);
    return this.#call(() => this.#world.perform(call, effect), stateTimeoutMs, timedOut);
  }

  #call<T>(work: () => Promise<T>, timeoutMs: number, timedOut: () => Error): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#hasCrashed) return;
      const cancel = this.clock.setTimer(timeoutMs, () => reject(timedOut()));
      const outcome = work();
      const finish = (): void => {
        cancel();
        if (!this.#hasCrashed) outcome.then(resolve, reject);
      };
      outcome.then(finish, finish);
    });
  }
}
