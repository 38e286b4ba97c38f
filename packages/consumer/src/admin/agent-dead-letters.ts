import { DeadLetterAdmin, type LetterResult, redrivesPerSecond, type LetterVerdict } from "@drasi-agent-router/admin";
import type { Operation } from "@drasi-agent-router/contracts";
import { AdminError, type DeadLetter, type DeadLetters, describeIssue } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, nameOf } from "../context.ts";
import { standingOf } from "../subscriptions/intent.ts";
import { readInboxMessage } from "../journal/inbox-message.ts";
import type { Journal } from "../journal/journal.ts";
import { decodeRecord, encodeRecord } from "../journal/record.ts";
import { decodeTypedRecord, encodeTypedRecord, kindOf, type ResumeRecord } from "../journal/typed-record.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import { isHandlerFailure } from "./reasons.ts";

export interface AgentDeadLetter {
  readonly id: string;
  readonly at: number;
  readonly queryId?: string | undefined;
  readonly eventId?: string | undefined;
  readonly reason: string;
  readonly detail?: string | undefined;
  /** The message, rows and all. */
  readonly original: string;
}

/** A letter must match every field that is given. */
export interface DeadLetterFilter {
  readonly ids?: readonly string[] | undefined;
  readonly queryId?: string | undefined;
  readonly reason?: string | undefined;
  /** Both in milliseconds since the Unix epoch, and inclusive. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
}

export interface DeadLetterResult {
  readonly id: string;
  readonly eventId?: string | undefined;
  /** A letter that is neither `redriven` nor `discarded` is kept. */
  readonly result: LetterResult;
  readonly detail?: string | undefined;
}

export interface DeadLetterSources {
  readonly context: AgentContext;
  readonly deadLetters: DeadLetters;
  readonly intents: IntentStore;
  readonly journal: Journal;
  readonly onAppended: () => void;
}

const filterSchema = z.strictObject({
  ids: z.array(z.string()).optional(),
  queryId: z.string().optional(),
  reason: z.string().optional(),
  since: z.number().optional(),
  until: z.number().optional(),
});
const discarding = filterSchema.extend({ dryRun: z.boolean().default(false) });
const redriving = discarding.extend({
  perSecond: z.int().min(1).max(redrivesPerSecond.max).default(redrivesPerSecond.usual),
});

/** The agent's dead letters, for its methods and its admin routes alike. */
export class AgentDeadLetters {
  readonly admin: DeadLetterAdmin;
  readonly #sources: DeadLetterSources;

  constructor(sources: DeadLetterSources) {
    this.#sources = sources;
    const box = {
      name: "agent",
      agent: nameOf(sources.context),
      letters: sources.deadLetters,
      redrive: (letter: DeadLetter, { dryRun }: { dryRun: boolean }) => readmit(sources, letter, dryRun),
    };
    this.admin = new DeadLetterAdmin(async () => [box], sources.context.backend.clock);
  }

  async *list(filter: unknown): AsyncGenerator<AgentDeadLetter> {
    for await (const { id, letter } of this.admin.find(checked(filterSchema, filter))) {
      const { at, queryId, eventId, reason, detail, original } = letter;
      yield { id, at, queryId, eventId, reason, detail, original: original.toString() };
    }
  }

  async redrive(options: unknown): Promise<DeadLetterResult[]> {
    const { dryRun, perSecond, until = Number.POSITIVE_INFINITY, ...filter } = checked(redriving, options);
    const results: DeadLetterResult[] = [];
    // A change that fails again comes back as a new letter, which this call must not chase.
    const now = this.#sources.context.backend.clock.now();
    for await (const found of this.admin.find({ ...filter, until: Math.min(until, now) })) {
      const { id, letter, result, detail } = await this.admin.redrive(found, { dryRun, perSecond });
      results.push({ id, eventId: letter.eventId, result, detail });
    }
    return results;
  }

  async discard(options: unknown): Promise<DeadLetterResult[]> {
    const { dryRun, ...filter } = checked(discarding, options);
    const found = [];
    for await (const each of this.admin.find(filter)) found.push(each);
    const settled = await this.admin.discard(found, { dryRun });
    return settled.map(({ id, letter, result }) => ({ id, eventId: letter.eventId, result }));
  }
}

/** A misspelt filter must not choose every letter. */
function checked<Options>(schema: z.ZodType<Options>, given: unknown): Options {
  const { data, error } = schema.safeParse(given);
  if (error) throw new AdminError("invalid_arguments", describeIssue(error));
  return data;
}

/** What a letter would put back in the journal, and the subscription that it was for. */
interface Redriven {
  readonly queryId: string;
  readonly incarnation: string;
  readonly op?: Operation;
  readonly text: string;
}

function redrivenOf({ original, reason }: DeadLetter, routerId: string): Redriven | undefined {
  // Only the reason shows that a letter came from the journal. A message can be made to look like a resume.
  if (isHandlerFailure(reason) && kindOf(original.toString()) === "resume") {
    const resume = decodeTypedRecord(original.toString()) as ResumeRecord;
    return {
      queryId: resume.queryId,
      incarnation: resume.incarnation,
      text: encodeTypedRecord({ ...resume, watch: undefined }),
    };
  }
  const message = readInboxMessage(original, routerId);
  if (!message.valid) return undefined;
  const { subscriptionIncarnation: incarnation, event } = message.delivery;
  // The fingerprint of a current row, or of a replayed change, is not made from its content alone.
  const { initial, replay, fingerprint } = decodeRecord(original.toString(), "text");
  const kept = (initial || replay) && fingerprint ? { initial, replay, fingerprint } : {};
  const text = encodeRecord(message, { isRedrive: true, ...kept });
  return { queryId: event.payload.source.queryId, incarnation, op: event.op, text };
}

async function readmit(sources: DeadLetterSources, letter: DeadLetter, isDryRun: boolean): Promise<LetterVerdict> {
  const { context, intents, journal, onAppended } = sources;
  const redriven = redrivenOf(letter, context.routerId);
  if (!redriven) return { result: "not_redrivable", detail: "It is not a delivery for this agent." };
  const intent = (await intents.fresh()).get(redriven.queryId);
  const standing = standingOf(intent, redriven.incarnation, redriven.op);
  if (
    standing === "stale_incarnation" ||
    standing === "suspended" ||
    (intent?.expiresAt ?? Number.POSITIVE_INFINITY) <= context.backend.clock.now()
  ) {
    return {
      result: "incarnation_ended",
      detail: "The subscription that it was sent for has ended, or is unavailable.",
    };
  }
  if (standing === "operation_not_subscribed") {
    return { result: "not_redrivable", detail: "The subscription no longer asks for its operation." };
  }
  if (isDryRun) return { result: "redriven" };
  if (!(await journal.append(redriven.text))) {
    return { result: "failed", detail: "The journal is full." };
  }
  onAppended();
  return { result: "redriven" };
}
