import type { Operation, Query, Subscriber } from "@drasi-agent-router/contracts";
import type { Backend, Logger, QueueBounds } from "@drasi-agent-router/runtime";
import type { IntentStatus } from "./intents/intent.ts";
import type { DuplicateMemory } from "./journal/fingerprints.ts";
import type { Fate } from "./journal/journal.ts";
import type { Retry } from "./settings.ts";
import type { WakeHandler } from "./wakes/wake.ts";

export interface AgentOptions {
  /** `<namespace>/<app-id>` of the router. */
  readonly routerId: string;
  readonly subscriber: Subscriber;
  readonly backend: Backend;
  readonly onWake: WakeHandler;
  /** How long one attempt may run before its signal aborts. */
  readonly timeoutMs?: number;
  /** How long wakes wait for a replica that has died. */
  readonly leaseMs?: number;
  readonly retry?: Partial<Retry>;
  readonly journal?: Partial<QueueBounds>;
  readonly deadLetters?: Partial<QueueBounds>;
  readonly duplicates?: Partial<DuplicateMemory>;
  /** The default writes warnings and errors to standard error. */
  readonly log?: Logger;
}

export interface SubscribeOptions {
  /** The default is all three. */
  readonly operations?: readonly Operation[];
  /** Given to the handler with each wake. The router never sees them. */
  readonly instructions?: string;
}

export interface Subscription {
  readonly queryId: string;
  readonly operations: readonly Operation[];
  readonly instructions: string;
  readonly status: IntentStatus;
}

export interface AgentStatus {
  /** Changes ever put in the journal. Each is `waiting`, or in one of the `counts`. */
  readonly admitted: number;
  readonly waiting: number;
  readonly counts: Readonly<Record<Fate, number>>;
  readonly deadLetters: { readonly count: number; readonly evicted: number };
}

export interface AgentDeadLetter {
  readonly at: number;
  readonly queryId?: string | undefined;
  readonly eventId?: string | undefined;
  readonly reason: string;
  readonly detail?: string | undefined;
  /** The message, rows and all. */
  readonly original: string;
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
  subscribe(queryId: string, options?: SubscribeOptions): Promise<Subscription>;
  /** Resolves with whether there was a subscription. Its changes in the journal wake no one. */
  unsubscribe(queryId: string): Promise<boolean>;
  listSubscriptions(): Promise<Subscription[]>;
  /** Covers every replica. */
  status(): Promise<AgentStatus>;
  /** Oldest first. */
  deadLetters(): AsyncIterable<AgentDeadLetter>;
}
