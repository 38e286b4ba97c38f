import type { MetricSource } from "../operations/metrics.ts";
import type { Clock, Random } from "./clock.ts";
import type { HttpResponse, LocalRequest, Route } from "./http.ts";
import type { Publisher, Subscription } from "./messaging.ts";
import type { StateIndex, StateStore } from "./state.ts";
import type { Topics } from "./topics.ts";

/** An MCP tool's result, unchecked. */
export interface ToolResult {
  readonly isError?: boolean | undefined;
  readonly structuredContent?: unknown;
  readonly content?: unknown;
}

export interface RouterCall {
  readonly routerId: string;
  readonly tool: string;
  readonly arguments: Record<string, unknown>;
  readonly timeoutMs: number;
}

/** A POST to one of a router's routes. */
export interface RouterRequest {
  readonly routerId: string;
  readonly path: `/${string}`;
  /** JSON. */
  readonly body: string;
  readonly timeoutMs: number;
}

/** What one router, agent or reaction asks of the backend that it shares with others. */
export interface ServiceSpec {
  readonly subscriptions: readonly Subscription[];
  readonly routes?: readonly Route[];
  /** Served at the backend's `GET /metrics` while the service runs. */
  readonly metrics?: MetricSource | undefined;
  /**
   * Loads what must be in memory before messages arrive. The backend listens only once every service is prepared;
   * state and publishing work by the time that this is called.
   */
  prepare?(): Promise<void>;
  /**
   * While a started service says no, the backend's `GET /healthz` gives 503 and its messages wait in the broker.
   * A Dapr sidecar notices only if it has app health checks, and then holds back the messages of every service.
   */
  isHealthy?(): boolean;
}

export interface Registration {
  /**
   * Prepares every registered service that is not yet prepared, then listens if the backend does not already.
   * Rejects with this service's own `prepare` error. Until a service has started, and after it has stopped,
   * its messages get `retry` or stay in the broker.
   */
  start(): Promise<void>;
  /**
   * Adds a subscription to a started service. Gives false, and adds nothing, if the service is not running or the
   * broker asks for subscriptions only once. Throws if the topic or route is taken.
   */
  subscribe(subscription: Subscription): boolean;
  /**
   * Takes no more messages for this service and waits for those in flight, then runs `drain` while state and
   * publishing still work. The last service to stop closes the backend.
   */
  stop(drain?: () => Promise<void>): Promise<void>;
}

/** Something about the platform that is known to lose messages. */
export interface LossRisk {
  readonly code: "dapr_version" | "acknowledgements" | "durability";
  readonly detail: string;
  readonly fix: string;
}

/** Time, randomness and all I/O. Domain code reaches the world through this alone. */
export interface Backend {
  readonly state: StateStore;
  readonly stateIndex?: StateIndex | undefined;
  readonly publisher: Publisher;
  readonly topics?: Topics | undefined;
  readonly clock: Clock;
  readonly random: Random;
  /** The name of the broker that `publisher` uses unless told otherwise. */
  readonly brokerName: string;
  /** Where the backend listens, once it does. */
  readonly url: string | undefined;
  /** Nothing but this machine can call its routes: no sidecar forwards to them, and no open address has them. */
  readonly isLocal: boolean;
  /** Those that the backend could see when it started. */
  lossRisks?(): readonly LossRisk[];
  /** Throws if the backend can take no more subscriptions, or if a topic or route is taken. */
  register(spec: ServiceSpec): Registration;
  /** Calls one of a router's MCP tools. After a rejection the call may still have taken effect. */
  callRouter(call: RouterCall): Promise<ToolResult>;
  /** Resolves with the answer, whatever its status. Without this method, agents on the backend can read no rows. */
  postToRouter?(request: RouterRequest): Promise<HttpResponse>;
  /** Answers from the routes that this process has registered, with no socket. */
  readonly callRoute?: (request: LocalRequest) => Promise<HttpResponse>;
  /** Stops any services and lets go of ports, connections and files. Needed only where no service's `stop` does it. */
  close(): Promise<void>;
}
