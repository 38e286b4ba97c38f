import type { JsonValue } from "@drasi-agent-router/contracts";
import { AdminError, describeIssue } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { AgentContext } from "../context.ts";
import type { JournalEntry } from "../journal/journal.ts";
import {
  decodeTypedRecord,
  encodeTypedRecord,
  type KeptChange,
  resumeOf,
  type WaitRecord,
} from "../journal/typed-record.ts";
import type { Audit } from "../run/audit.ts";
import { inPages } from "../run/changes.ts";
import { standingOf } from "../subscriptions/intent.ts";
import type { IntentStore, Intents } from "../subscriptions/intent-store.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import type { RecordView } from "./record-view.ts";

/** One that waits for a person. Times are in milliseconds since the Unix epoch. */
export interface Approval {
  readonly id: string;
  readonly queryId: string;
  readonly action: JsonValue;
  readonly note?: JsonValue;
  /** The change that the agent is acting on, unless its rows are very long. */
  readonly change?: KeptChange;
  readonly askedAt: number;
  readonly expiresAt: number;
}

export interface ApprovalDecision {
  readonly approved: boolean;
  /** Who decided. It goes to the audit and to `onResume`. */
  readonly by?: string | undefined;
}

export interface ApprovalSources {
  readonly context: AgentContext;
  readonly records: RecordView;
  readonly intents: IntentStore;
  readonly audit: Audit;
  readonly onDecided: () => Promise<unknown>;
}

export const decisionFields: { approved: z.ZodBoolean; by: z.ZodOptional<z.ZodString> } = {
  approved: z.boolean(),
  by: z.string().min(1).max(256).optional(),
};

/** Lists and decides approvals, in any replica. */
export class Approvals {
  readonly #sources: ApprovalSources;

  constructor(sources: ApprovalSources) {
    this.#sources = sources;
  }

  /** Oldest first, or only the one with that ID. */
  async list(countMax: number = Number.POSITIVE_INFINITY, onlyId?: string): Promise<Approval[]> {
    const { records, intents } = this.#sources;
    const [{ approvals }, subscriptions] = await Promise.all([records.refresh(), intents.fresh()]);
    const open: Approval[] = [];
    const chosen = onlyId === undefined ? [...approvals.values()] : [approvals.get(onlyId) ?? []].flat();
    for (const ids of inPages(
      chosen.sort((a, b) => a - b),
      () => 0,
    )) {
      for (const entry of await records.journal.read(ids)) {
        const record = this.#ifOpen(entry, subscriptions);
        if (!record) continue;
        const { id, queryId, action, note, change, expiresAt } = record;
        open.push(defined({ id, queryId, action, note, change, askedAt: entry.at, expiresAt }) as Approval);
        if (open.length === countMax) return open;
      }
    }
    return open;
  }

  /** Of two that decide at once, or of a decision and a timeout, exactly one counts. */
  async decide(id: string, given: unknown): Promise<void> {
    const { context, records, intents, audit, onDecided } = this.#sources;
    const { data: decision, error } = z.strictObject(decisionFields).safeParse(given);
    if (error) throw new AdminError("invalid_arguments", describeIssue(error, "decision"));
    const journalId = (await records.refresh()).approvals.get(id);
    const [entry] = await records.journal.read(journalId === undefined ? [] : [journalId]);
    const record = entry && this.#ifOpen(entry, await intents.fresh());
    const ending = { outcome: decision.approved ? "approved" : "rejected", by: decision.by } as const;
    const successor = record && encodeTypedRecord(resumeOf(record, ending));
    if (!entry || !record || !(await records.journal.replace({ ...entry, fate: "approval", successor }))) {
      throw new AdminError(
        "not_found",
        "No such approval is open. It may have been decided or timed out, or its row may have changed.",
      );
    }
    const { queryId, eventId } = record;
    const about = { at: context.backend.clock.now(), queryId, idempotencyKey: id, eventIds: [eventId], columns: [] };
    await audit.record({ ...about, result: ending.outcome, request: { id, ...ending } });
    await onDecided();
  }

  #ifOpen({ text }: JournalEntry, intents: Intents): WaitRecord | undefined {
    const record = decodeTypedRecord(text) as WaitRecord;
    const hasEnded = standingOf(intents.get(record.queryId), record.incarnation, undefined) === "stale_incarnation";
    return hasEnded || record.expiresAt <= this.#sources.context.backend.clock.now() ? undefined : record;
  }
}
