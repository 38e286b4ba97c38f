import type { ServiceSpec } from "../ports/backend.ts";
import { callerOf, type HttpRequest, type HttpResponse, jsonResponse, type Route } from "../ports/http.ts";
import type { Disposition, Message, Subscription } from "../ports/messaging.ts";
import type { Mount } from "./route-table.ts";

const routeBodyBytesMax = 1024 * 1024;

/** One subscription, as seen by whatever brings its messages. */
export interface Receiver {
  readonly subscription: Subscription;
  /** Never rejects. */
  readonly deliver: (body: Buffer) => Promise<Disposition>;
}

/** Takes a request to a subscription's route that holds several messages. Gives nothing for any other. */
export type BatchReader = (
  receiver: Receiver,
  headers: HttpRequest["headers"],
  body: AsyncIterable<Buffer>,
) => Promise<HttpResponse> | undefined;

export const daprStatus: Record<Disposition, string> = { accept: "SUCCESS", retry: "RETRY", reject: "DROP" };

const answers: Record<Disposition, HttpResponse> = {
  accept: jsonResponse(200, { status: daprStatus.accept }),
  retry: jsonResponse(200, { status: daprStatus.retry }),
  reject: jsonResponse(200, { status: daprStatus.reject }),
};
const notReady = jsonResponse(503, { status: "not_ready" });
const failed = jsonResponse(500, { code: "internal", message: "The request failed." });

/** A registered service, and the one gate through which its messages and requests pass. */
export class HostedService {
  readonly spec: ServiceSpec;
  /** The service's own, and those added since it started. */
  readonly subscriptions: Subscription[];
  phase: "registered" | "started" | "stopping" | "stopped" = "registered";
  readonly #readBatch: BatchReader | undefined;
  #preparing: Promise<void> | undefined;
  #inFlight = 0;
  #onIdle: (() => void) | undefined;

  constructor(spec: ServiceSpec, readBatch?: BatchReader) {
    this.#readBatch = readBatch;
    this.spec = spec;
    this.subscriptions = [...spec.subscriptions];
  }

  /** Runs the service's `prepare` unless it has run. Its error stands until `forgetPreparation`. */
  prepare(): Promise<void> {
    this.#preparing ??= (async () => this.spec.prepare?.())();
    return this.#preparing;
  }

  forgetPreparation(): void {
    this.#preparing = undefined;
  }

  /** Resolves once no preparation, message or request is in flight. */
  async idle(): Promise<void> {
    await Promise.allSettled([this.#preparing]);
    if (this.#inFlight > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
  }

  deliver(subscription: Subscription, message: Message): Promise<Disposition> {
    if (this.phase !== "started") return Promise.resolve("retry");
    return this.#track(() => subscription.handle(message), "retry");
  }

  mounts(): Mount[] {
    return [
      ...this.spec.subscriptions.map((subscription) => this.subscriptionMount(subscription)),
      ...(this.spec.routes ?? []).map((route) => this.#routeMount(route)),
    ];
  }

  subscriptionMount(subscription: Subscription): Mount {
    const receiver: Receiver = { subscription, deliver: (body) => this.deliver(subscription, { body }) };
    return {
      method: "POST",
      path: subscription.route,
      isPrefix: false,
      isVacant: () => this.phase === "stopped",
      endpoint: {
        bodyBytesMax: subscription.bodyBytesMax,
        // Service invocation reaches every route, and must not be able to pass for the broker.
        handle: async (request) =>
          answers[callerOf(request) === undefined ? await receiver.deliver(request.body) : "reject"],
        handleStream: (headers, body) => this.#readBatch?.(receiver, headers, body),
        oversize() {
          subscription.onOversize?.();
          return answers.reject;
        },
      },
    };
  }

  #routeMount(route: Route): Mount {
    const bodyBytesMax = route.bodyBytesMax ?? routeBodyBytesMax;
    const isPrefix = route.path.endsWith("*");
    return {
      method: route.method,
      path: isPrefix ? route.path.slice(0, -1) : route.path,
      isPrefix,
      isVacant: () => this.phase === "stopped",
      endpoint: {
        bodyBytesMax,
        checksSite: route.checksSite,
        handle: (request) =>
          this.phase === "started" ? this.#track(() => route.handle(request), failed) : Promise.resolve(notReady),
        oversize: () => jsonResponse(413, { code: "too_large", message: `The body is over ${bodyBytesMax} bytes.` }),
      },
    };
  }

  async #track<T>(work: () => Promise<T>, onThrow: T): Promise<T> {
    this.#inFlight++;
    try {
      return await work();
    } catch {
      return onThrow;
    } finally {
      if (--this.#inFlight === 0) this.#onIdle?.();
    }
  }
}
