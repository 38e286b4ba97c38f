import { encodeJson, type Operation, type Query, type ToolError } from "@drasi-agent-router/contracts";
import { type CheckedSubscribeOptions, defined, type Handling, type QueryOptions } from "./subscription-options.ts";
import { SubscriptionError } from "../subscription-error.ts";

export const intentStatuses = [
  "pending_subscribe",
  "pending_update",
  "active",
  "pending_unsubscribe",
  "unavailable",
] as const;
export type IntentStatus = (typeof intentStatuses)[number];

export type Answer =
  | { readonly outcome: "confirmed" }
  | {
      readonly outcome: "rejected";
      readonly category: Exclude<ToolError["code"], "state_unavailable">;
      readonly message: string;
    }
  | { readonly outcome: "uncertain"; readonly category: ToolError["code"] | "transport" | "invalid_response" };

export interface LastOutcome {
  readonly operation: "subscribe" | "unsubscribe";
  readonly outcome: Answer["outcome"];
  readonly category: Exclude<Answer, { outcome: "confirmed" }>["category"] | null;
}

/** What a model added through the tools. It is kept apart, so that the next call replaces only this. */
export interface Narrowing {
  readonly where?: string | undefined;
  /** The expiry that the agent's code gave. The subscription's `expiresAt` is never later. */
  readonly expiresAtMax: number | null;
}

/** What a subscribe command asks for. */
export interface DesiredSubscription {
  readonly queryId: string;
  /** In the order i, u, d. */
  readonly operations: Operation[];
  readonly instructions: string;
  readonly handling: Handling;
  /** It has a schema or a handler, which only a process that was given them can run. */
  readonly hasCode: boolean;
  /** Declared in code, and changed by nothing else. */
  readonly isFixed: boolean;
  readonly expiresAt: number | null;
  readonly narrowing?: Narrowing | undefined;
  /** A model's tool call made it. */
  readonly isByModel?: boolean | undefined;
  /** Its rule asks for every operation, since a later change of a row can refresh or end what waits. */
  readonly followsRows: boolean;
  /** It was made with `from: "current"`, and still has that. */
  readonly startsFromCurrent: boolean;
}

export interface Intent extends DesiredSubscription {
  readonly incarnation: string;
  readonly status: IntentStatus;
  /** The catalog's entry when the subscription was made or last changed. */
  readonly query: Query;
  readonly lastOutcome: LastOutcome | null;
  /** Set by an update, which a call that was already on its way can undo: assert it once more from this time. */
  readonly recheckAt?: number | undefined;
}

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

export const isSubscribing = ({ status }: Intent): boolean =>
  status === "pending_subscribe" || status === "pending_update";

export const isPending = (intent: Intent): boolean => isSubscribing(intent) || intent.status === "pending_unsubscribe";

/** The agent asked to end it, whatever the router answered. */
export const wasLeaving = ({ status, lastOutcome }: Intent): boolean =>
  status === "pending_unsubscribe" || (status === "unavailable" && lastOutcome?.operation === "unsubscribe");

/** The router lacked its query. It is asked for again, under the same incarnation, once the catalog has that. */
export const awaitsItsQuery = (intent: Intent): boolean =>
  intent.status === "unavailable" && !wasLeaving(intent) && intent.lastOutcome?.category === "unknown_query";

/** Those that the router is asked for. The handler gets only `operations`. */
export const ruleOperations = ({ operations, followsRows }: DesiredSubscription): Operation[] =>
  followsRows ? ["i", "u", "d"] : operations;
const sameOperations = (a: DesiredSubscription, b: DesiredSubscription): boolean =>
  ruleOperations(a).join() === ruleOperations(b).join();
export function desiredText(desired: DesiredSubscription): string {
  const { operations, instructions, handling, hasCode, isFixed, expiresAt, followsRows } = desired;
  const fields = [operations, instructions, handling, hasCode, isFixed, expiresAt, followsRows];
  return encodeJson([...fields, desired.narrowing ?? null], { sortKeys: true });
}
export const desiresTheSame = (a: DesiredSubscription, b: DesiredSubscription): boolean =>
  desiredText(a) === desiredText(b);

interface AgentCode {
  readonly queries: ReadonlyMap<string, QueryOptions>;
  readonly onResume?: unknown;
}

/** These depend on the agent's code as well as on the subscription's own options. */
export function rowNeedsOf(
  { queryId, handling }: Pick<DesiredSubscription, "queryId" | "handling">,
  agent: AgentCode,
): Pick<DesiredSubscription, "followsRows" | "startsFromCurrent"> {
  const { key, stale = "run", from, wakes = true } = { ...agent.queries.get(queryId), ...defined(handling) };
  const mayAskApproval = agent.onResume !== undefined && key !== undefined && wakes;
  return {
    followsRows: stale !== "run" || from === "current" || mayAskApproval,
    startsFromCurrent: from === "current",
  };
}

export function desiredOf(
  queryId: string,
  options: CheckedSubscribeOptions,
  { isFixed, agent }: { isFixed: boolean; agent: AgentCode },
): DesiredSubscription {
  const { operations, instructions, expiresAt = null, schema, onWake, ...handling } = options;
  return {
    queryId,
    operations,
    instructions,
    expiresAt,
    isFixed,
    handling: defined(handling),
    hasCode: !!(schema ?? onWake),
    ...rowNeedsOf({ queryId, handling }, agent),
  };
}

/** A model's own filter and expiry. */
export interface NarrowingRequest {
  readonly where?: string | undefined;
  readonly expiresAt?: number | undefined;
}

/** Puts the request in the place of any earlier one. */
export function narrowed(desired: DesiredSubscription, { where, expiresAt }: NarrowingRequest): DesiredSubscription {
  const { narrowing: earlier, ...rest } = desired;
  const expiresAtMax = earlier ? earlier.expiresAtMax : desired.expiresAt;
  if (where === undefined && expiresAt === undefined) return { ...rest, expiresAt: expiresAtMax };
  return {
    ...rest,
    expiresAt: expiresAt === undefined ? expiresAtMax : Math.min(expiresAt, expiresAtMax ?? Infinity),
    narrowing: defined({ where, expiresAtMax }),
  };
}

/** The intent as this code would have it. It is the same object if nothing differs. */
export function withRowNeeds(intent: Intent, agent: AgentCode): Intent {
  const needs = rowNeedsOf(intent, agent);
  const next = { ...intent, ...needs, startsFromCurrent: needs.startsFromCurrent && intent.startsFromCurrent };
  const isSame = next.followsRows === intent.followsRows && next.startsFromCurrent === intent.startsFromCurrent;
  if (isSame || wasLeaving(intent)) return intent;
  return intent.status === "active" && !sameOperations(intent, next) ? { ...next, status: "pending_update" } : next;
}

export function hasExpired({ expiresAt }: { readonly expiresAt?: number | null | undefined }, nowMs: number): boolean {
  return typeof expiresAt === "number" && expiresAt <= nowMs;
}

/** The intent to store before the router is asked to subscribe. */
export function beginSubscribe(
  current: Intent | undefined,
  desired: DesiredSubscription,
  query: Query,
  incarnation: string,
): Intent {
  if (!current) return { ...desired, query, incarnation, status: "pending_subscribe", lastOutcome: null };
  const { narrowing: _replaced, ...kept } = current;
  const changed = { ...kept, ...desired, query };
  changed.startsFromCurrent &&= current.startsFromCurrent;
  if (current.status === "unavailable") {
    // The incarnation stays, and with it the changes that wait in the journal.
    if (!wasLeaving(current)) return { ...changed, status: "pending_subscribe" };
    throw new SubscriptionError(
      "unavailable",
      `The subscription to "${desired.queryId}" is unavailable (${current.lastOutcome?.category}). Unsubscribe first, ` +
        "since the router refused the last request to end it.",
    );
  }
  if (current.status !== "pending_unsubscribe" && desiresTheSame(current, desired)) return current;
  if (current.status !== "active") throw stillPending(current);
  return { ...changed, status: "pending_update" };
}

/** The intent to store before the router is asked to unsubscribe. */
export function beginUnsubscribe(current: Intent): Intent {
  if (isSubscribing(current)) throw stillPending(current);
  return { ...current, status: "pending_unsubscribe" };
}

/** Whether the router, given either intent, would be asked the same thing. */
export function asksTheSame(a: Intent, b: Intent): boolean {
  const isLeaving = ({ status }: Intent): boolean => status === "pending_unsubscribe";
  const isLive = a.status !== "unavailable" && b.status !== "unavailable";
  return isLive && a.incarnation === b.incarnation && isLeaving(a) === isLeaving(b) && sameOperations(a, b);
}

/** What the router's answer makes of an intent. Nothing means that it is erased. */
export function settle(intent: Intent, answer: Answer): Intent | undefined {
  const operation = intent.status === "pending_unsubscribe" ? "unsubscribe" : "subscribe";
  const category = answer.outcome === "confirmed" ? null : answer.category;
  const lastOutcome = { operation, outcome: answer.outcome, category } as const;
  switch (answer.outcome) {
    case "confirmed":
      return operation === "unsubscribe" ? undefined : { ...intent, status: "active", lastOutcome };
    case "rejected":
      return { ...intent, status: "unavailable", lastOutcome };
    case "uncertain":
      return { ...intent, lastOutcome };
  }
}

export type Standing = "wanted" | "pending" | "suspended" | "stale_incarnation" | "operation_not_subscribed";

/** The admission table's rows about intent, first match first. It is applied again when a wake is claimed. */
export function standingOf(intent: Intent | undefined, incarnation: string, op: Operation | undefined): Standing {
  if (intent?.incarnation !== incarnation) return "stale_incarnation";
  if (wasLeaving(intent)) return "stale_incarnation";
  // The agent did not choose this, so what it has accepted is kept.
  if (intent.status === "unavailable") return "suspended";
  if (isSubscribing(intent)) return "pending";
  return op === undefined || ruleOperations(intent).includes(op) ? "wanted" : "operation_not_subscribed";
}

function stillPending({ queryId, status }: Intent): SubscriptionError {
  return new SubscriptionError("pending", `"${queryId}" is still ${status}. Repeat that command, or try again later.`);
}
