import { Operation, Query } from "@drasi-agent-router/contracts";
import { type DocumentFormat, freshReads, SharedDocument } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";
import { limits } from "../limits.ts";
import { handlingSchema } from "./subscription-options.ts";
import { type Intent, intentStatuses, type LastOutcome } from "./intent.ts";

/** An incarnation that is over, kept until no call that names it can still be on its way to the router. */
export interface Ended {
  readonly queryId: string;
  readonly incarnation: string;
  readonly at: number;
}

export interface StoredIntents {
  intents: Intent[];
  ended: Ended[];
  /** When the Python agent's intents were taken over, if they were. */
  tookOverAt?: number | undefined;
}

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
  // Version 2 may hold `priority` and `keyCap.overCap`.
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
  readonly #read: () => Promise<StoredIntents>;
  #latest: Intents = new Map();
  #readAt = Number.NEGATIVE_INFINITY;

  constructor(context: AgentContext) {
    this.#context = context;
    this.#document = new SharedDocument<StoredIntents>({
      storage: context.backend,
      key: storageKey(context, "intents"),
      format,
      initial: () => ({ intents: [], ended: [] }),
      onContent: ({ intents }) => {
        this.#latest = new Map(intents.map((intent) => [intent.queryId, intent]));
        this.#readAt = context.backend.clock.now();
      },
    });
    this.#read = freshReads(() => this.#document.read());
  }

  /** As this process last read or wrote them. */
  get latest(): Intents {
    return this.#latest;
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
    return this.#context.backend.clock.now() - this.#readAt < limits.intentsCacheMs ? this.#latest : this.fresh();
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
