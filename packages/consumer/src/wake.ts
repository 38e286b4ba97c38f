import type { Row } from "@drasi-agent-router/contracts";

/** One row's insert, update or delete. Its rows come from the source database: treat them as untrusted. */
export type Change<R = Row> = {
  readonly eventId: string;
  /** See `AgentWake`. It is optional so that a change can be made by hand. */
  readonly idempotencyKey?: string;
  /** The earlier changes that `coalesce` merged into this one. Of very many, the first and the latest. */
  readonly mergedEventIds?: readonly string[];
} & (
  | { readonly op: "i"; readonly before?: undefined; readonly after: R }
  | { readonly op: "u"; readonly before: R; readonly after: R }
  | { readonly op: "d"; readonly before: R; readonly after?: undefined }
);

export interface Wake<R = Row> {
  readonly routerId: string;
  readonly queryId: string;
  /** At least one. The same on every attempt. */
  readonly changes: readonly Change<R>[];
  readonly instructions: string;
  /** The same on every attempt, across restarts. The halves of a batch that failed have new ones. */
  readonly idempotencyKey: string;
  /** One more than the number of attempts that have failed. */
  readonly attempt: number;
  /** The W3C trace context, for calls that OpenTelemetry does not follow by itself. Absent if there is no trace. */
  readonly traceparent?: string | undefined;
  /** Aborts on a timeout, when the agent stops, and when another replica may take over. */
  readonly signal: AbortSignal;
}

/** A wake as an agent gives it. */
export interface AgentWake<R = Row> extends Wake<R> {
  readonly changes: readonly (Change<R> & {
    /** The same through retries, splits, restarts and redrives. Pass it to whatever the handler acts on. */
    readonly idempotencyKey: string;
  })[];
}

/** Any `WakeHandler` fits. */
export type AgentWakeHandler<R = Row> = (wake: AgentWake<R>) => unknown;

/** Is given what a handler threw, whole, unless that was `RetryAfter` or `GiveUp`. The error may quote a row. */
export type ErrorHandler = (error: unknown, wake: AgentWake) => unknown;

/** Return to finish the wake; throw to have it retried, or throw `RetryAfter` or `GiveUp`. */
export type WakeHandler<R = Row> = (wake: Wake<R>) => unknown;
