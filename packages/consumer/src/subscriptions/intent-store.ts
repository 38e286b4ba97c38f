import { Operation, Query } from "@drasi-agent-router/contracts";
import { type DocumentFormat, freshReads, monotonicMs, SharedDocument } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";
import { limits } from "../limits.ts";
import { handlingSchema } from "./subscription-options.ts";
import { type Intent, intentStatuses, type LastOutcome, type StoredIntents } from "./intent.ts";
import { IntentHistory } from "./intent-history.ts";

export type Intents = ReadonlyMap<string, Intent>;

const categories = [
  "invalid_arguments",
  "unknown_query",
  "incarnation_conflict",
  "state_unavailable",
  "transport",
  "invalid_response",
] as const;

export const outcomeFields: { [Field in keyof LastOutcome]: z.ZodType<LastOutcome[Field]> } = {
  operation: z.enum(["subscribe", "unsubscribe"]),
  outcome: z.enum(["confirmed", "rejected", "uncertain"]),
  category: z.enum(categories).nullable(),
};

const format: DocumentFormat<StoredIntents> = {
  name: "agent's intents",
  version: 2,
  // Version 2 may hold options that a release of version 1 would refuse or strip.
  upgrades: { 1: (intents) => intents },
  schema: z.object({
    intents: z.array(
      z.object({
        queryId: z.string().min(1),
        operations: z.array(Operation).min(1),
        instructions: z.string(),
        handling: handlingSchema,
        hasCode: z.boolean(),
        isFixed: z.boolean(),
        expiresAt: z.number().nullable(),
        narrowing: z.object({ where: z.string().optional(), expiresAtMax: z.number().nullable() }).optional(),
        isByModel: z.boolean().optional(),
        followsRows: z.boolean().default(false),
        startsFromCurrent: z.boolean().default(false),
        incarnation: z.string().min(1),
        status: z.enum(intentStatuses),
        query: Query,
        lastOutcome: z.object(outcomeFields).nullable(),
        recheckAt: z.number().optional(),
      }),
    ),
    ended: z.array(z.object({ queryId: z.string(), incarnation: z.string(), at: z.number() })),
    tookOverAt: z.number().optional(),
  }),
};

/** One agent's intents, in one document that its replicas share. Methods reject with a `StorageError`. */
export class IntentStore {
  readonly #document: SharedDocument<StoredIntents>;
  readonly #context: AgentContext;
  readonly #listeners = new Set<() => void>();
  readonly #rollbackListeners = new Set<() => void>();
  readonly #read: () => Promise<StoredIntents>;
  #latest: Intents = new Map();
  #readAt = Number.NEGATIVE_INFINITY;

  constructor(context: AgentContext) {
    const { clock } = context.backend;
    const history = new IntentHistory();
    this.#context = context;
    this.#document = new SharedDocument<StoredIntents>({
      storage: context.backend,
      key: storageKey(context, "intents"),
      format,
      initial: () => ({ intents: [], ended: [] }),
      onContent: (stored) => {
        history.note(stored);
        this.#latest = new Map(stored.intents.map((intent) => [intent.queryId, intent]));
        this.#readAt = monotonicMs(clock);
      },
      planRepair: () => history.planRepair(clock.now()),
      onRollback: () => {
        context.log.error(
          { reason: "store_rollback", document: "intents" },
          "The state store went back. The subscriptions that this agent knows will be stored and asserted again.",
        );
        // If this fails, the reconciler tries again.
        this.repair().catch(() => {});
        for (const listener of this.#rollbackListeners) listener();
      },
    });
    this.#read = freshReads(() => this.#document.read());
  }

  /** As this process last read or wrote them. */
  get latest(): Intents {
    return this.#latest;
  }

  /** The store went back, and the intents that it lost have yet to be stored again. Reads include them meanwhile. */
  get isRecovering(): boolean {
    return this.#document.needsRepair;
  }

  async repair(): Promise<void> {
    if (this.isRecovering) await this.update(() => {});
  }

  onRollback(listener: () => void): void {
    this.#rollbackListeners.add(listener);
  }

  stored(): Promise<StoredIntents> {
    return this.#read();
  }

  /** As stored at some moment after this call. */
  async fresh(): Promise<Intents> {
    await this.#read();
    return this.#latest;
  }

  /** Perhaps a little behind another replica's change. */
  async recent(): Promise<Intents> {
    return monotonicMs(this.#context.backend.clock) - this.#readAt < limits.intentsCacheMs
      ? this.#latest
      : this.fresh();
  }

  async update<Result>(change: (draft: StoredIntents) => Result): Promise<Result> {
    const result = await this.#document.update(change);
    for (const listener of this.#listeners) listener();
    return result;
  }

  /** Calls back after each change that this process makes. Returns a function that ends that. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function intentOf(stored: StoredIntents, queryId: string): Intent | undefined {
  return stored.intents.find((intent) => intent.queryId === queryId);
}

export function putIntent(draft: StoredIntents, intent: Intent): Intent {
  const index = draft.intents.findIndex(({ queryId }) => queryId === intent.queryId);
  draft.intents[index === -1 ? draft.intents.length : index] = intent;
  return intent;
}
