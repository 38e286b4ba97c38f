import { CodedError, ConfigError } from "../errors.ts";
import { metricsPage } from "../operations/metrics.ts";
import type { Tenancy, Tenant } from "../ports/backend.ts";
import { type HttpResponse, jsonResponse } from "../ports/http.ts";
import type { Disposition, Subscription } from "../ports/messaging.ts";
import { Resident } from "./resident.ts";
import { fixedEndpoint, RouteTable } from "./route-table.ts";

/** Where a broker of our own hands over one subscription's messages. */
export interface Inlet {
  readonly subscription: Subscription;
  /** While this says no, messages stay in the broker. */
  isOpen(): boolean;
  /** Never rejects. */
  deliver(body: Buffer): Promise<Disposition>;
}

/** The steps of the lifecycle that differ from one backend to another. */
export interface Hosting {
  /** Two subscriptions with one key cannot share a backend. The default is the topic. */
  topicKey?(subscription: Subscription): string;
  /** Resolves once state and publishing work. */
  open?(): Promise<void>;
  /** Called at each tenant's start, whether or not the backend listens already. */
  listen?(): Promise<void>;
  /** Feeds the inlet until the returned function is called. */
  consume?(inlet: Inlet): () => Promise<void> | void;
  close?(): Promise<void>;
}

/** The lifecycle that all backends share: register, prepare, listen, stop, close. */
export class Tenants {
  readonly routes: RouteTable = new RouteTable();
  readonly #hosting: Hosting;
  readonly #tenancies = new Map<Resident, Tenancy>();

  constructor(hosting: Hosting) {
    this.#hosting = hosting;
    const endpoint = fixedEndpoint(() =>
      this.#isHealthy() ? jsonResponse(200, { status: "alive" }) : jsonResponse(503, { status: "unhealthy" }),
    );
    const own = { method: "GET", isPrefix: false, isVacant: () => false };
    this.routes.add([
      { ...own, path: "/healthz", endpoint },
      { ...own, path: "/metrics", endpoint: { ...endpoint, handle: () => this.#metrics() } },
    ]);
  }

  subscriptions(): Subscription[] {
    return [...this.#tenancies.keys()].flatMap(({ subscriptions }) => subscriptions);
  }

  register(tenant: Tenant): Tenancy {
    this.#assertTopicsFree(tenant.subscriptions);
    const resident = new Resident(tenant);
    this.routes.add(resident.mounts());
    let starting: Promise<void> | undefined;
    let stopping: Promise<void> | undefined;
    const detachers: (() => Promise<void> | void)[] = [];
    const tenancy: Tenancy = {
      start: () => {
        if (stopping) return Promise.reject(stoppedError());
        starting ??= this.#start(resident, detachers).catch((error: unknown) => {
          starting = undefined;
          throw error;
        });
        return starting;
      },
      subscribe: (subscription) => {
        if (!this.#hosting.consume || resident.phase !== "started") return false;
        this.#assertTopicsFree([subscription]);
        this.routes.add([resident.subscriptionMount(subscription)]);
        resident.subscriptions.push(subscription);
        this.#attach(resident, [subscription], detachers);
        return true;
      },
      stop: (drain) => (stopping ??= this.#stop(resident, detachers, drain)),
    };
    this.#tenancies.set(resident, tenancy);
    return tenancy;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#tenancies.values()].map((tenancy) => tenancy.stop()));
    await this.#hosting.close?.();
  }

  async #start(resident: Resident, detachers: (() => Promise<void> | void)[]): Promise<void> {
    await this.#hosting.open?.();
    await this.#prepareAll();
    if (resident.phase !== "registered") throw stoppedError();
    await resident.prepare().catch((error: unknown) => {
      resident.forgetPreparation();
      throw error;
    });
    if (resident.phase !== "registered") throw stoppedError();
    // A message can arrive the moment that the port opens.
    this.#move(resident, "registered", "started");
    await this.#hosting.listen?.().catch((error: unknown) => {
      this.#move(resident, "started", "registered");
      throw error;
    });
    this.#attach(resident, resident.tenant.subscriptions, detachers);
  }

  #move(resident: Resident, from: Resident["phase"], to: Resident["phase"]): void {
    if (resident.phase === from) resident.phase = to;
  }

  /** Goes round again for tenants that registered meanwhile. */
  async #prepareAll(): Promise<void> {
    const asked = new Set<Resident>();
    for (;;) {
      const waiting = [...this.#tenancies.keys()].filter((each) => each.phase === "registered" && !asked.has(each));
      if (waiting.length === 0) return;
      for (const each of waiting) asked.add(each);
      await Promise.allSettled(waiting.map((each) => each.prepare()));
    }
  }

  #attach(resident: Resident, subscriptions: readonly Subscription[], detachers: (() => Promise<void> | void)[]): void {
    if (resident.phase !== "started") throw stoppedError();
    for (const subscription of subscriptions) {
      const detach = this.#hosting.consume?.({
        subscription,
        isOpen: () => resident.phase === "started" && this.#isHealthy(),
        deliver(body) {
          if (body.length <= subscription.bodyBytesMax) return resident.deliver(subscription, { body });
          subscription.onOversize?.();
          return Promise.resolve("reject");
        },
      });
      if (detach) detachers.push(detach);
    }
  }

  async #stop(
    resident: Resident,
    detachers: readonly (() => Promise<void> | void)[],
    drain: (() => Promise<void>) | undefined,
  ): Promise<void> {
    resident.phase = "stopping";
    try {
      await resident.idle();
      await Promise.all(detachers.map(async (detach) => detach()));
      await drain?.();
    } finally {
      resident.phase = "stopped";
      this.#tenancies.delete(resident);
      if (this.#tenancies.size === 0) await this.#hosting.close?.();
    }
  }

  #metrics(): Promise<HttpResponse> {
    const started = [...this.#tenancies.keys()].filter(({ phase }) => phase === "started");
    return metricsPage(started.flatMap(({ tenant }) => tenant.metrics ?? [])).catch(() =>
      jsonResponse(503, { code: "unavailable", message: "The metrics could not be gathered." }),
    );
  }

  #isHealthy(): boolean {
    for (const { phase, tenant } of this.#tenancies.keys()) {
      if (phase === "started" && tenant.isHealthy?.() === false) return false;
    }
    return true;
  }

  #assertTopicsFree(wanted: readonly Subscription[]): void {
    const keyOf = (subscription: Subscription): string => this.#hosting.topicKey?.(subscription) ?? subscription.topic;
    const taken = new Set(this.subscriptions().map(keyOf));
    for (const subscription of wanted) {
      if (taken.has(keyOf(subscription))) {
        throw new ConfigError(`The topic ${JSON.stringify(subscription.topic)} is already taken on this backend.`);
      }
      taken.add(keyOf(subscription));
    }
  }
}

function stoppedError(): CodedError {
  return new CodedError("stopped", "It was stopped, and cannot start again. Create a new one.");
}
