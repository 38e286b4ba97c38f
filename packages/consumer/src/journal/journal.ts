import { type AgentDelivery, decodeJson, encodeJson } from "@drasi-agent-router/contracts";
import { DurableQueue, type QueueKind, queueKind } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";
import type { Spent } from "../wakes/budget.ts";
import { fingerprintOf, type ValidMessage } from "./inbox-message.ts";

/** How a change leaves the journal. Each leaves in exactly one way. */
export const fates = ["handled", "merged", "filtered", "expired", "duplicate", "discarded", "dropped", "dead"] as const;
export type Fate = (typeof fates)[number];

export interface Failure {
  readonly reason: string;
  readonly detail: string;
}

/** Stored before the first attempt. Its key and members never change. */
export interface StoredWake {
  readonly key: string;
  /** Journal IDs, one list for each change that the handler sees. */
  readonly members: number[][];
  /** Made by splitting a batch that failed. */
  readonly isHalf: boolean;
  /** Those that failed. */
  attempts: number;
  interruptions: number;
  status:
    | { readonly is: "running" }
    | { readonly is: "waiting"; readonly until: number }
    /** Left once its members are in the dead letters. */
    | { readonly is: "failed"; readonly failure: Failure };
}

export interface JournalState {
  /** Oldest first. */
  wakes: StoredWake[];
  counts: Partial<Record<Fate, number>>;
  spent: Spent;
  isPaused: boolean;
  resumedAt: number;
}

export type Journal = DurableQueue<JournalState>;

const kind: QueueKind<JournalState> = queueKind<JournalState>(
  {
    name: "agent's journal",
    version: 1,
    schema: z.object({
      wakes: z.array(
        z.object({
          key: z.string(),
          members: z.array(z.array(z.int())),
          isHalf: z.boolean(),
          attempts: z.int(),
          interruptions: z.int(),
          status: z.discriminatedUnion("is", [
            z.object({ is: z.literal("running") }),
            z.object({ is: z.literal("waiting"), until: z.number() }),
            z.object({ is: z.literal("failed"), failure: z.object({ reason: z.string(), detail: z.string() }) }),
          ]),
        }),
      ),
      counts: z.partialRecord(z.enum(fates), z.int()),
      spent: z.array(z.tuple([z.number(), z.int()])),
      isPaused: z.boolean(),
      resumedAt: z.number(),
    }),
  },
  () => ({ wakes: [], counts: {}, spent: [], isPaused: false, resumedAt: 0 }),
);

export function openJournal(context: AgentContext): Journal {
  return new DurableQueue({ storage: context.backend, key: storageKey(context, "journal"), kind });
}

/** One item of the journal. It keeps a CloudEvent's field names, so that it can be admitted again as it is. */
export interface JournalRecord {
  readonly id: string;
  readonly traceparent?: string;
  readonly fingerprint: string;
  readonly isRedrive?: true;
  readonly data: AgentDelivery;
}

export function encodeRecord(
  { id, traceparent, delivery }: ValidMessage,
  marks: Pick<JournalRecord, "isRedrive"> = {},
): string {
  return encodeJson({
    id,
    ...(traceparent && { traceparent }),
    fingerprint: fingerprintOf(delivery),
    ...marks,
    data: delivery,
  });
}

export function decodeRecord(text: string, numbers: "value" | "text"): JournalRecord {
  return decodeJson(text, { numbers }) as unknown as JournalRecord;
}
