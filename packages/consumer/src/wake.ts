import type { JsonValue, Operation, Row } from "@drasi-agent-router/contracts";
import type { TypedKey } from "@drasi-agent-router/runtime";

/** One row's insert, update or delete. Its rows come from the source database: treat them as untrusted. */
export type Change<R = Row> = {
  readonly eventId: string;
  /** See `AgentWake`. It is optional so that a change can be made by hand. */
  readonly idempotencyKey?: string;
  /** The earlier changes that `coalesce` merged into this one. Of very many, the first and the latest. */
  readonly mergedEventIds?: readonly string[];
  /** An insert for a row that was in the result already, from `from: "current"` or `resync`. */
  readonly isInitial?: true;
  /** It is from the query's history, sent by `replay`. The row may have changed since. */
  readonly isReplay?: true;
} & (
  | { readonly op: "i"; readonly before?: undefined; readonly after: R }
  | { readonly op: "u"; readonly before: R; readonly after: R }
  | { readonly op: "d"; readonly before: R; readonly after?: undefined }
);

export interface Wake<R = Row> {
  readonly routerId: string;
  readonly queryId: string;
  /** At least one. The same on every attempt, less any that have gone stale. */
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

/** Tokens, and money in the unit of the user's own prices. */
export interface Usage {
  readonly tokens?: number | undefined;
  readonly cost?: number | undefined;
}

/** With no `queryId`, it waits for the clock alone. */
export interface WaitRequest {
  /** A query that the agent subscribes to with a `key`, and a value for each of that key's columns. */
  readonly queryId?: string | undefined;
  readonly key?: TypedKey | undefined;
  /** A CEL expression over `op`, `before` and `after`. Without one, any insert or update of the row matches. */
  readonly where?: string | undefined;
  readonly timeoutMs: number;
  /** The wake's change that it is for, which `onResume` and `explain` then name. */
  readonly change?: { readonly idempotencyKey: string } | undefined;
  /** Any JSON value, which is given back to `onResume`. */
  readonly note?: unknown;
}

export interface ApprovalRequest {
  /** One of the wake's changes. If its row changes, the approval ends as `row_changed`. */
  readonly change: { readonly idempotencyKey: string };
  /** Any JSON value that says what will be done. People see it, and `onResume` gets exactly it. */
  readonly action: unknown;
  readonly timeoutMs: number;
  readonly note?: unknown;
}

/** What both kinds of call can do. A request is stored only if the call succeeds. */
export interface CallControls {
  /** What the call may spend without passing a cap. Absent if there is none. */
  readonly spendLeft?: Usage;
  /** Says what the call has spent, whether or not it succeeds. Reports add up. */
  report(this: void, usage: Usage): void;
  /** Asks for a later call of `onResume`, and returns at once. */
  wait(this: void, request: WaitRequest): Promise<{ id: string }>;
}

export type ResumeOutcome = "matched" | "timeout" | "approved" | "rejected" | "row_changed";

/** The call that ends a wait or an approval. Its `queryId` and `instructions` are those of the wake that asked. */
export interface Resume extends Omit<Wake, "changes">, CallControls {
  /** What `wait` or `askApproval` returned. */
  readonly id: string;
  readonly outcome: ResumeOutcome;
  readonly note?: JsonValue;
  readonly action?: JsonValue;
  /** Who decided, if they said. */
  readonly by?: string;
  /** The change that matched or that altered the row, or else the one that the request named. At most one. */
  readonly changes: AgentWake["changes"];
}

export type ResumeHandler = (resume: Resume) => unknown;

/** A wake as an agent gives it. */
export interface AgentWake<R = Row> extends Wake<R>, CallControls {
  /** Asks a person, and returns at once. `onResume` gets the answer. */
  askApproval(this: void, request: ApprovalRequest): Promise<{ id: string }>;
  readonly changes: readonly (Change<R> & {
    /** The same through retries, splits, restarts and redrives. Pass it to whatever the handler acts on. */
    readonly idempotencyKey: string;
  })[];
}

/**
 * The row that an operation lacks is `never` if that operation cannot come. Its case stays in the union, so that a
 * handler which tests for it still compiles.
 */
type Narrowed<Given, Op extends Operation> = Given extends { readonly op: "i" }
  ? "i" extends Op
    ? Given
    : Omit<Given, "before"> & { readonly before: never }
  : Given extends { readonly op: "d" }
    ? "d" extends Op
      ? Given
      : Omit<Given, "after"> & { readonly after: never }
    : Given;

/** The wake of a subscription that asks for these operations. */
export type WakeOf<R, Op extends Operation> = "i" | "d" extends Op
  ? AgentWake<R>
  : Omit<AgentWake<R>, "changes"> & { readonly changes: readonly Narrowed<AgentWake<R>["changes"][number], Op>[] };

/** Any `WakeHandler` fits. */
export type AgentWakeHandler<R = Row> = (wake: AgentWake<R>) => unknown;

/** Is given what a handler threw, whole, unless that was `RetryAfter` or `GiveUp`. The error may quote a row. */
export type ErrorHandler = (error: unknown, wake: AgentWake | Resume) => unknown;

/** Return to finish the wake; throw to have it retried, or throw `RetryAfter` or `GiveUp`. */
export type WakeHandler<R = Row> = (wake: Wake<R>) => unknown;
