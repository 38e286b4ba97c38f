import type { Tool } from "@drasi-agent-router/agent-kit";
import type { Operation, Query, Row, Subscriber } from "@drasi-agent-router/contracts";
import type { Backend, Logger, QueueBounds } from "@drasi-agent-router/runtime";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Subscription } from "./subscriptions/subscription.ts";
import type { AgentStatus } from "./admin/status.ts";
import type { DuplicateMemory } from "./journal/fingerprints.ts";
import type { GapHandler } from "./journal/gap.ts";
import type { AdminListener } from "./admin/admin-listener.ts";
import type { Explanation, Question } from "./admin/explain.ts";
import type { AgentDeadLetter, DeadLetterFilter, DeadLetterResult } from "./admin/agent-dead-letters.ts";
import type { QueryOptions, SubscribeOptions } from "./subscriptions/subscription-options.ts";
import type { Pacing, Retry } from "./schedule/options.ts";
import type { ToolOptions } from "./tools/tool-options.ts";
import type { AuditRecord } from "./run/audit.ts";
import type { Approval, ApprovalDecision } from "./admin/approvals.ts";
import type { Replay, ReplayPreview } from "./admin/replay-view.ts";
import type { ReplayOptions } from "./admin/replays.ts";
import type { SpendOptions } from "./subscriptions/spend-options.ts";
import type { AgentWakeHandler, ErrorHandler, ResumeHandler } from "./wake.ts";

/** The compiler infers one type for each query from a mapped type, so each further fact needs one of its own. */
type OperationsByQuery<Ops> = {
  readonly [QueryId in keyof Ops]: { readonly operations?: readonly (Ops[QueryId] & Operation)[] | undefined };
};
type InputsByQuery<Ins> = {
  readonly [QueryId in keyof Ins]: { readonly schema?: StandardSchemaV1<Ins[QueryId], unknown> | undefined };
};
type At<ByQuery, QueryId> = QueryId extends keyof ByQuery ? ByQuery[QueryId] : unknown;

/** By query, the parameters hold the rows that its schema gives, its operations, and the rows that its schema takes. */
export interface AgentOptions<
  Fixed = Record<string, unknown>,
  Defaults = Record<string, unknown>,
  Ops = unknown,
  FixedIn = unknown,
  DefaultsIn = unknown,
> {
  /** `<namespace>/<app-id>` of the router. */
  readonly routerId: string;
  readonly subscriber: Subscriber;
  readonly backend: Backend;
  /** For every subscription that has no handler of its own. */
  readonly onWake?: AgentWakeHandler;
  /** Gets what a handler threw. An error may quote a row, so the log and the dead letters keep only its class. */
  readonly onError?: ErrorHandler;
  /** Is called when a wait or an approval ends, with the same retries, budget and dead letters as a wake. */
  readonly onResume?: ResumeHandler;
  /** Is told of deliveries that the router sent and that never came. */
  readonly onGap?: GapHandler;
  /** Fixed subscriptions, by query ID. They are made, changed and ended at start to match, and are otherwise locked. */
  readonly subscriptions?: {
    readonly [QueryId in keyof Fixed]: SubscribeOptions<
      Fixed[QueryId],
      NoInfer<At<Ops, QueryId>> & Operation,
      NoInfer<At<FixedIn, QueryId>>
    >;
  } & OperationsByQuery<Ops> &
    InputsByQuery<FixedIn>;
  /** How to handle each query's changes, whoever subscribes to it. A subscription's own options come first. */
  readonly queries?: {
    readonly [QueryId in keyof Defaults]: QueryOptions<Defaults[QueryId], NoInfer<At<DefaultsIn, QueryId>>>;
  } & InputsByQuery<DefaultsIn>;
  readonly pacing?: Partial<Pacing>;
  /** Caps on the tokens and money that handlers report, over all subscriptions, replicas and restarts. */
  readonly spend?: SpendOptions;
  /** How long one attempt may run before its signal aborts. */
  readonly timeoutMs?: number;
  /** How long wakes wait for a replica that has died. */
  readonly leaseMs?: number;
  readonly retry?: Partial<Retry>;
  readonly journal?: Partial<QueueBounds>;
  readonly deadLetters?: Partial<QueueBounds>;
  readonly duplicates?: Partial<DuplicateMemory>;
  /** How long a missing delivery is waited for. It must be longer than the broker takes to offer one again. */
  readonly gaps?: { readonly delayMs?: number };
  /** The record that `explain` reads. `false` keeps none. */
  readonly decisions?: boolean | { readonly bytesMax?: number };
  /** `false` counts nothing for `/metrics`. */
  readonly metrics?: boolean;
  /** The `key_prefix` of the Python agent's `StateStoreService`, if this agent takes over from one that had it. */
  readonly pythonKeyPrefix?: string;
  /** The default writes warnings and errors to standard error. */
  readonly log?: Logger;
}

export interface Agent {
  /** The topic that the router sends this agent's deliveries to. */
  readonly inbox: string;
  /** Listens, runs what is in the journal, checks the router's catalog and asserts the stored subscriptions again. */
  start(): Promise<void>;
  /** Lets running wakes finish for `graceMs` (20 s), then aborts them. It removes no subscription. */
  stop(options?: { readonly graceMs?: number }): Promise<void>;
  listQueries(): Promise<Query[]>;
  /** Subscribes, or changes the subscription that there is. Rejects with a `SubscriptionError` or `StorageError`. */
  subscribe<R, Op extends Operation = Operation, In = unknown>(
    queryId: string,
    options?: SubscribeOptions<R, Op, In>,
  ): Promise<Subscription>;
  /** Resolves with whether there was a subscription. Its changes in the journal wake no one. */
  unsubscribe(queryId: string): Promise<boolean>;
  listSubscriptions(): Promise<Subscription[]>;
  /** A query's current rows, in no useful order. It needs no subscription, and wakes nobody. */
  rows(queryId: string): AsyncIterable<Row>;
  /** Sends the subscription each current row again, as an insert. Resolves once that request is stored. */
  resync(queryId: string): Promise<void>;
  /**
   * Sends the subscription a span of the query's history again, behind live changes. Resolves once that request is
   * stored or, with `dryRun`, with a count. Rejects with a `SubscriptionError`, such as `no_history`.
   */
  replay(options: ReplayOptions & { readonly dryRun: true }): Promise<ReplayPreview>;
  replay(options: ReplayOptions & { readonly dryRun?: false | undefined }): Promise<Replay>;
  replay(options: ReplayOptions): Promise<Replay | ReplayPreview>;
  /** Those that are running, and the latest that have ended. Oldest first. */
  replays(): Promise<Replay[]>;
  /** Drops the replay's changes, except those in a call that is running. Rejects with code `not_found`. */
  cancelReplay(id: string): Promise<Replay>;
  /** Those that wait for a person, oldest first. */
  approvals(): Promise<Approval[]>;
  /** Rejects with code `not_found` if the approval is no longer open. */
  decide(id: string, decision: ApprovalDecision): Promise<void>;
  /** Tools with which a model manages the subscriptions. By default, none that changes them works during a wake. */
  tools(options?: ToolOptions): Promise<Tool[]>;
  /** Starts no more wakes, in any replica or after any restart, until `resume`. Deliveries are still admitted. */
  pause(): Promise<void>;
  resume(): Promise<void>;
  /** A record of each of the latest 10,000 attempts and decisions, oldest first. */
  audit(): AsyncIterable<AuditRecord>;
  /** Covers every replica. */
  status(): Promise<AgentStatus>;
  /** Oldest first. */
  deadLetters(filter?: DeadLetterFilter): AsyncIterable<AgentDeadLetter>;
  /** Puts the letters back in the journal, 50 a second by default. `{}` chooses them all. */
  redriveDeadLetters(
    options: DeadLetterFilter & { readonly dryRun?: boolean; readonly perSecond?: number },
  ): Promise<DeadLetterResult[]>;
  discardDeadLetters(options: DeadLetterFilter & { readonly dryRun?: boolean }): Promise<DeadLetterResult[]>;
  /** Says what became of a row's changes, or why they wait. */
  explain(question: Question): Promise<Explanation>;
  /** The operator's routes, for `http.createServer` or Express. Without a token, none shows rows or changes anything. */
  adminHandler(options?: { readonly token?: string | undefined }): AdminListener;
}
