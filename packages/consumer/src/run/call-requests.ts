import { ContractError, decodeJson, encodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import { describeIssue, type TypedKey, weightOf } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { digest } from "../digest.ts";
import {
  encodeTypedRecord,
  keptIfShort,
  rowDigestOf,
  type WaitRecord,
  type Watch,
  watchKeysOf,
} from "../journal/typed-record.ts";
import { limits } from "../limits.ts";
import { lastOf, type MergedChange } from "../schedule/pending-change.ts";
import { SubscriptionError } from "../subscription-error.ts";
import type { ApprovalRequest, WaitRequest } from "../wake.ts";
import type { LoadedWake } from "./load-wake.ts";
import { GiveUp } from "./verdicts.ts";

/** What a request needs to know of its agent. */
export interface RequestHost {
  readonly hasOnResume: boolean;
  now(): number;
  /** The key's columns, if the agent subscribes to the query and has a key for it. */
  keyOf(queryId: string): readonly string[] | undefined;
  /** Whether the journal has room for this many more open waits. */
  hasRoomFor(count: number): boolean;
}

const namedChange = z.object({ idempotencyKey: z.string() });
const shared = { timeoutMs: z.number().min(0).max(limits.waitMsMax), note: z.unknown().optional() };
const waitSchema = z
  .strictObject({
    ...shared,
    change: namedChange.optional(),
    queryId: z.string().optional(),
    key: z.record(z.string(), z.union([z.string(), z.number(), z.bigint(), z.boolean()])).optional(),
    where: z.string().max(limits.whereLengthMax).optional(),
  })
  .refine(({ queryId, key, where }) => queryId !== undefined || (key ?? where) === undefined, {
    path: ["queryId"],
    message: "must be given with key or where",
  });
const approvalSchema = z.strictObject({
  ...shared,
  change: namedChange,
  action: z.unknown().refine((action) => action !== undefined, "must say what will be done"),
});

/** Gathers the waits and approvals that one call asks for. They are stored only if it succeeds. */
export class CallRequests {
  /** Each record's text, by its ID. */
  readonly texts: Map<string, string> = new Map();
  readonly #wake: LoadedWake;
  readonly #host: RequestHost;
  readonly #unsettled: Promise<unknown>[] = [];
  #waits = 0;
  #weight = 0;
  #isClosed = false;

  constructor(wake: LoadedWake, host: RequestHost) {
    this.#wake = wake;
    this.#host = host;
  }

  readonly wait = (request: WaitRequest): Promise<{ id: string }> => {
    const asking = this.#wait(request);
    this.#unsettled.push(asking.catch(() => {}));
    // A new promise, so that a failure which the handler ignores is still reported as unhandled.
    return asking.then((made) => made);
  };

  readonly askApproval = async (request: ApprovalRequest): Promise<{ id: string }> => {
    const { change: given, action, timeoutMs, note } = this.#checked("askApproval", approvalSchema, request);
    const { members, keyHashes, stored, policy, intent, original } = this.#wake;
    const index = this.#indexOf("askApproval", given);
    const [change, last] = [original(index), lastOf(members[index] as MergedChange)];
    const row = change.after ?? change.before;
    const [key] = watchKeysOf(stored.queryId, policy.key ?? [], { after: row });
    if (!policy.key || key === undefined || last.key === undefined) {
      throw refusal(
        "askApproval: the subscription needs a key, and the row a value for it, to notice that the row changes.",
      );
    }
    if (!intent.followsRows)
      throw refusal("askApproval: subscribe again, so that the router sends every change of the row.");
    const cells = Object.fromEntries(
      policy.key.map((column) => [column, typeof row[column] === "string" ? row[column] : encodeJson(row[column])]),
    ) as TypedKey;
    const seen = { digest: rowDigestOf(change.after), laneKey: last.key };
    // A later change of the row in this very wake may have been admitted first.
    const later = members.slice(index + 1).flatMap((merged) => merged.filter((each) => each.key === last.key));
    const afterId = Math.min(last.id, ...later.map((each) => each.id - 1));
    const watch = { queryId: stored.queryId, key, cells, afterId, row: seen };
    // The ID names the exact action, so that an answer to one never approves another.
    const hash = digest(`${change.idempotencyKey} ${jsonOf("askApproval", { action, note })}`);
    // A digest may begin with "-", which a command line would take for a flag.
    const id = `approval-${hash}`;
    const found = { eventId: change.eventId, keyHashes: keyHashes[index] as string[] };
    return this.#add(
      {
        kind: "approval",
        id,
        ...found,
        change: keptIfShort(change),
        watch,
        action: action as JsonValue,
        note: note as JsonValue,
      },
      timeoutMs,
    );
  };

  /** Waits for the requests that the handler did not wait for. */
  async settled(): Promise<void> {
    await Promise.all(this.#unsettled);
  }

  close(): void {
    this.#isClosed = true;
  }

  async #wait(request: WaitRequest): Promise<{ id: string }> {
    const { change: given, queryId, key = {}, where, timeoutMs, note } = this.#checked("wait", waitSchema, request);
    const { stored, members, eventIds, changes, keyHashes, resume, original } = this.#wake;
    const index = given && this.#indexOf("wait", given);
    const change = index === undefined ? undefined : keptIfShort(original(index));
    const asked = `${jsonOf("wait", { note })} ${encodeJson({ queryId, key, where })}`;
    const id = digest(`${resume?.id ?? stored.key} ${this.#waits++} ${asked}`);
    // The note is copied now, since the handler may go on to alter it.
    const kept = note === undefined ? undefined : copyOf(note);
    const watch = queryId === undefined ? undefined : this.#watchOf(queryId, key, where);
    if (where !== undefined) (await import("../subscriptions/where.ts")).compileWhere(where);
    // Among several changes, only the handler knows which one a wait is for.
    const at = index ?? (members.length === 1 ? 0 : undefined);
    const eventId = at === undefined ? `wait:${id}` : ((resume ? eventIds[0] : changes[at]?.eventId) as string);
    const found = { eventId, keyHashes: at === undefined ? [] : (keyHashes[at] as string[]) };
    return this.#add({ kind: "wait", id, ...found, change, watch, note: kept }, timeoutMs);
  }

  #indexOf(name: string, given: { idempotencyKey: string }): number {
    const index = this.#wake.changes.findIndex(({ idempotencyKey }) => idempotencyKey === given.idempotencyKey);
    if (index < 0) throw refusal(`${name}: change must be one of this wake's changes.`);
    return index;
  }

  #watchOf(queryId: string, cells: TypedKey, where: string | undefined): Watch {
    const columns = this.#host.keyOf(queryId);
    if (!columns) throw refusal("wait: queryId must be a query that the agent subscribes to with a key.");
    const [key] = Object.keys(cells).length === columns.length ? watchKeysOf(queryId, columns, { after: cells }) : [];
    if (key === undefined) throw refusal(`wait: give a value for exactly these key columns: ${columns.join(", ")}.`);
    // Whatever came after the changes that the handler has seen is news to it.
    const { stored, resume } = this.#wake;
    const ids = stored.members.flat();
    const afterId = resume?.causeId ?? (queryId === stored.queryId ? Math.max(...ids) : Math.min(...ids));
    return { queryId, key, cells, afterId, where };
  }

  #checked<Request>(name: string, schema: z.ZodType<Request>, request: unknown): Request {
    if (!this.#host.hasOnResume) throw refusal(`${name}: the agent needs onResume, which gets the outcome.`);
    const { data, error } = schema.safeParse(request);
    if (error) throw refusal(`${name}: ${describeIssue(error, "request")}`);
    return data;
  }

  #add(request: Omit<WaitRecord, "queryId" | "incarnation" | "expiresAt">, timeoutMs: number): { id: string } {
    const { intent, group, traceparents } = this.#wake;
    const { id } = request;
    if (this.#isClosed) throw refusal("The wake has ended, so it can ask for nothing more.");
    if (this.texts.has(id)) return { id };
    if (!this.#host.hasRoomFor(this.texts.size + 1)) {
      throw new SubscriptionError(
        "unavailable",
        "The agent has as many open waits and approvals as its journal allows.",
      );
    }
    const asker = { queryId: intent.queryId, incarnation: intent.incarnation, group: group || undefined };
    const expiresAt = Math.ceil(this.#host.now() + timeoutMs);
    const text = encodeTypedRecord({ ...request, ...asker, traceparent: traceparents[0], expiresAt });
    // Giving up halves the batch, and each half asks for less.
    if (this.#weight + weightOf(text) > limits.requestsWeightMax) {
      throw new GiveUp(`One call's waits and approvals may take at most ${limits.requestsWeightMax} bytes.`);
    }
    this.#weight += weightOf(text);
    this.texts.set(id, text);
    return { id };
  }
}

function jsonOf(name: string, values: object): string {
  let text: string;
  try {
    text = encodeJson(values, { sortKeys: true });
  } catch (error) {
    throw error instanceof ContractError ? refusal(`${name}: note and action must be JSON. ${error.message}`) : error;
  }
  if (Buffer.byteLength(text) <= limits.requestBytesMax) return text;
  throw refusal(`${name}: note and action may take at most ${limits.requestBytesMax} bytes as JSON.`);
}

function copyOf(value: unknown): JsonValue {
  return decodeJson(encodeJson(value));
}

function refusal(message: string): SubscriptionError {
  return new SubscriptionError("invalid_arguments", message);
}
