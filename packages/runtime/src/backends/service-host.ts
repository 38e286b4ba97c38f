import { CodedError, ConfigError } from "../errors.ts";
import { metricsPage } from "../operations/metrics.ts";
import type { Registration, ServiceSpec } from "../ports/backend.ts";
import { type HttpResponse, jsonResponse } from "../ports/http.ts";
import type { Disposition, Subscription } from "../ports/messaging.ts";
import { type BatchReader, HostedService } from "./hosted-service.ts";
import { fixedEndpoint, RouteTable } from "./route-table.ts";

/** Where a broker of our own hands over one subscription's messages. */
export interface Sink {
  readonly subscription: Subscription;
  /** Whether its own service is started and healthy. While it is not, messages stay in the broker. */
  isOpen(): boolean;
  /** Never rejects. */
  deliver(body: Buffer): Promise<Disposition>;
}

/** The steps of the lifecycle that differ from one backend to another. */
export interface BackendHooks {
  /** Two subscriptions with one key cannot share a backend. The default is the topic. */
  topicKey?(subscription: Subscription): string;
  /** Whether `GET /healthz` fails while this service is unhealthy. The default is yes. */
  affectsHealthRoute?(spec: ServiceSpec): boolean;
  readonly readBatch?: BatchReader;
  /** Resolves once state and publishing work. */
  open?(): Promise<void>;
  /** Called at each service's start, whether or not the backend listens already. */
  listen?(): Promise<void>;
  /** Feeds the sink until the returned function is called. */
  consume?(sink: Sink): () => Promise<void> | void;
  close?(): Promise<void>;
}

/**
 * The lifecycle that all backends share: register, prepare, listen, stop, close.
 * A process may have thousands of services, so no step of one service walks the others.
 */
export class ServiceHost {
  readonly routes: RouteTable = new RouteTable();
  readonly #hooks: BackendHooks;
  readonly #registrations = new Map<HostedService, Registration>();
  readonly #topicKeys = new Set<string>();
  readonly #unprepared = new Set<HostedService>();
  #preparing: Promise<void> | undefined;

  constructor(hooks: BackendHooks) {
    this.#hooks = hooks;
    const endpoint = fixedEndpoint(() =>
      this.#isHealthy() ? jsonResponse(200, { status: "alive" }) : jsonResponse(503, { status: "unhealthy" }),
    );
    const own = { method: "GET", isPrefix: false, isVacant: () => false };
    this.routes.add([
      { ...own, path: "/healthz", endpoint },
      { ...own, path: "/metrics", endpoint: { ...endpoint, handle: () => this.#metrics() } },
    ]);
  }

  specs(): ServiceSpec[] {
    return [...this.#registrations.keys()].map(({ spec }) => spec);
  }

  register(spec: ServiceSpec): Registration {
    this.#assertTopicsFree(spec.subscriptions);
    const service = new HostedService(spec, this.#hooks.readBatch);
    this.routes.add(service.mounts());
    for (const subscription of spec.subscriptions) this.#topicKeys.add(this.#topicKey(subscription));
    this.#unprepared.add(service);
    let starting: Promise<void> | undefined;
    let stopping: Promise<void> | undefined;
    const detachers: (() => Promise<void> | void)[] = [];
    const registration: Registration = {
      start: () => {
        if (stopping) return Promise.reject(stoppedError());
        starting ??= this.#start(service, detachers).catch((error: unknown) => {
          starting = undefined;
          throw error;
        });
        return starting;
      },
      subscribe: (subscription) => {
        if (!this.#hooks.consume || service.phase !== "started") return false;
        this.#assertTopicsFree([subscription]);
        this.routes.add([service.subscriptionMount(subscription)]);
        service.subscriptions.push(subscription);
        this.#topicKeys.add(this.#topicKey(subscription));
        this.#attach(service, [subscription], detachers);
        return true;
      },
      stop: (drain) => (stopping ??= this.#stop(service, detachers, drain)),
    };
    this.#registrations.set(service, registration);
    return registration;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#registrations.values()].map((registration) => registration.stop()));
    await this.#hooks.close?.();
  }

  async #start(service: HostedService, detachers: (() => Promise<void> | void)[]): Promise<void> {
    await this.#hooks.open?.();
    await this.#prepareAll();
    if (service.phase !== "registered") throw stoppedError();
    await service.prepare().catch((error: unknown) => {
      service.forgetPreparation();
      throw error;
    });
    if (service.phase !== "registered") throw stoppedError();
    // A message can arrive the moment that the port opens.
    this.#move(service, "registered", "started");
    await this.#hooks.listen?.().catch((error: unknown) => {
      this.#move(service, "started", "registered");
      throw error;
    });
    this.#attach(service, service.spec.subscriptions, detachers);
  }

  #move(service: HostedService, from: HostedService["phase"], to: HostedService["phase"]): void {
    if (service.phase === from) service.phase = to;
  }

  /** Starts that overlap share one pass, which goes round again for services that registered meanwhile. */
  async #prepareAll(): Promise<void> {
    while (this.#preparing || this.#unprepared.size > 0) {
      this.#preparing ??= this.#prepareRegistered().finally(() => (this.#preparing = undefined));
      await this.#preparing;
    }
  }

  async #prepareRegistered(): Promise<void> {
    const services = [...this.#unprepared];
    this.#unprepared.clear();
    await Promise.allSettled(services.map((each) => each.prepare()));
  }

  #attach(
    service: HostedService,
    subscriptions: readonly Subscription[],
    detachers: (() => Promise<void> | void)[],
  ): void {
    if (service.phase !== "started") throw stoppedError();
    for (const subscription of subscriptions) {
      const detach = this.#hooks.consume?.({
        subscription,
        isOpen: () => service.phase === "started" && service.spec.isHealthy?.() !== false,
        deliver(body) {
          if (body.length <= subscription.bodyBytesMax) return service.deliver(subscription, { body });
          subscription.onOversize?.();
          return Promise.resolve("reject");
        },
      });
      if (detach) detachers.push(detach);
    }
  }

  async #stop(
    service: HostedService,
    detachers: readonly (() => Promise<void> | void)[],
    drain: (() => Promise<void>) | undefined,
  ): Promise<void> {
    service.phase = "stopping";
    this.#unprepared.delete(service);
    try {
      await service.idle();
      await Promise.all(detachers.map(async (detach) => detach()));
      await drain?.();
    } finally {
      service.phase = "stopped";
      this.#registrations.delete(service);
      for (const subscription of service.subscriptions) this.#topicKeys.delete(this.#topicKey(subscription));
      if (this.#registrations.size === 0) await this.#hooks.close?.();
    }
  }

  #metrics(): Promise<HttpResponse> {
    const started = [...this.#registrations.keys()].filter(({ phase }) => phase === "started");
    return metricsPage(started.flatMap(({ spec }) => spec.metrics ?? [])).catch(() =>
      jsonResponse(503, { code: "unavailable", message: "The metrics could not be gathered." }),
    );
  }

  #isHealthy(): boolean {
    for (const { phase, spec } of this.#registrations.keys()) {
      if (phase !== "started" || this.#hooks.affectsHealthRoute?.(spec) === false) continue;
      if (spec.isHealthy?.() === false) return false;
    }
    return true;
  }

  #topicKey(subscription: Subscription): string {
    return this.#hooks.topicKey?.(subscription) ?? subscription.topic;
  }

  #assertTopicsFree(wanted: readonly Subscription[]): void {
    const seen = new Set<string>();
    for (const subscription of wanted) {
      const key = this.#topicKey(subscription);
      if (seen.has(key) || this.#topicKeys.has(key)) {
        throw new ConfigError(`The topic ${JSON.stringify(subscription.topic)} is already taken on this backend.`);
      }
      seen.add(key);
    }
  }
}

function stoppedError(): CodedError {
  return new CodedError("stopped", "It was stopped, and cannot start again. Create a new one.");
}
