// Generated from typespec/ by `npm run generate`. Do not edit.
// oxlint-disable no-control-regex -- Some control characters are whitespace to the protocol.
import * as z from "zod";
import type { JsonValue } from "../json-value.ts";
import * as wire from "../wire-values.ts";

/** The router's namespace and app ID, joined by a slash. */
export type RouterId = string;
/** The router's namespace and app ID, joined by a slash. */
export const RouterId: z.ZodType<RouterId> = wire.text.regex(new RegExp("^[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+/[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+$")).check(wire.without(new RegExp("\\n")));

export type NonEmptyString = string;
export const NonEmptyString: z.ZodType<NonEmptyString> = wire.text.min(1);

/** The number of a packed event within its query. It can exceed 2^53. */
export type Sequence = number | bigint;
/** The number of a packed event within its query. It can exceed 2^53. */
export const Sequence: z.ZodType<Sequence> = wire.wholeNumber;

/** Milliseconds since 1970. */
export type Timestamp = number | bigint;
/** Milliseconds since 1970. */
export const Timestamp: z.ZodType<Timestamp> = wire.wholeNumber;

/** The query whose result changed, and the source's time for the change. */
export type ChangeSource = {
  queryId: NonEmptyString;
  ts_ms: Timestamp;
};
/** The query whose result changed, and the source's time for the change. */
export const ChangeSource: z.ZodType<ChangeSource> = z.strictObject({
  queryId: NonEmptyString,
  ts_ms: Timestamp,
});

/** One result of a query. Its columns are not part of the protocol. */
export type Row = { [column: string]: JsonValue };
/** One result of a query. Its columns are not part of the protocol. */
export const Row: z.ZodType<Row> = wire.row;

export type InsertPayload = {
  source: ChangeSource;
  after: Row;
};
export const InsertPayload: z.ZodType<InsertPayload> = z.strictObject({
  source: ChangeSource,
  after: Row,
});

/** A row entered the result. */
export type InsertEvent = {
  op: "i";
  seq: Sequence;
  /** When the router unpacked the change. It may differ on a retry. */
  ts_ms: Timestamp;
  payload: InsertPayload;
};
/** A row entered the result. */
export const InsertEvent: z.ZodType<InsertEvent> = z.strictObject({
  op: z.literal("i"),
  seq: Sequence,
  ts_ms: Timestamp,
  payload: InsertPayload,
});

export type UpdatePayload = {
  source: ChangeSource;
  before: Row;
  after: Row;
};
export const UpdatePayload: z.ZodType<UpdatePayload> = z.strictObject({
  source: ChangeSource,
  before: Row,
  after: Row,
});

/** A row of the result changed. */
export type UpdateEvent = {
  op: "u";
  seq: Sequence;
  /** When the router unpacked the change. It may differ on a retry. */
  ts_ms: Timestamp;
  payload: UpdatePayload;
};
/** A row of the result changed. */
export const UpdateEvent: z.ZodType<UpdateEvent> = z.strictObject({
  op: z.literal("u"),
  seq: Sequence,
  ts_ms: Timestamp,
  payload: UpdatePayload,
});

export type DeletePayload = {
  source: ChangeSource;
  before: Row;
};
export const DeletePayload: z.ZodType<DeletePayload> = z.strictObject({
  source: ChangeSource,
  before: Row,
});

/** A row left the result. */
export type DeleteEvent = {
  op: "d";
  seq: Sequence;
  /** When the router unpacked the change. It may differ on a retry. */
  ts_ms: Timestamp;
  payload: DeletePayload;
};
/** A row left the result. */
export const DeleteEvent: z.ZodType<DeleteEvent> = z.strictObject({
  op: z.literal("d"),
  seq: Sequence,
  ts_ms: Timestamp,
  payload: DeletePayload,
});

/** One change for one subscriber. `eventId` names the event's query, sequence and operation. */
export type AgentDelivery = {
  schemaVersion: 1;
  routerId: RouterId;
  subscriptionIncarnation: NonEmptyString;
  eventId: NonEmptyString;
  event: InsertEvent | UpdateEvent | DeleteEvent;
};
/** One change for one subscriber. `eventId` names the event's query, sequence and operation. */
export const AgentDelivery: z.ZodType<AgentDelivery> = z.strictObject({
  schemaVersion: wire.constant(1),
  routerId: RouterId,
  subscriptionIncarnation: NonEmptyString,
  eventId: NonEmptyString,
  event: wire.oneOf<InsertEvent | UpdateEvent | DeleteEvent>("op", [InsertEvent, UpdateEvent, DeleteEvent]),
});

/** A namespace or an app ID: no slash and no whitespace. */
export type IdentityPart = string;
/** A namespace or an app ID: no slash and no whitespace. */
export const IdentityPart: z.ZodType<IdentityPart> = wire.text.regex(new RegExp("^[^/\\t-\\r\\u001c-\\u0020\\u0085\\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]+$")).check(wire.without(new RegExp("\\n")));

/** Asks for the catalog. */
export type ListQueriesRequest = Record<string, never>;
/** Asks for the catalog. */
export const ListQueriesRequest: z.ZodType<ListQueriesRequest> = z.strictObject({});

/** A continuous query that agents may subscribe to. */
export type Query = {
  query_id: NonEmptyString;
  title: NonEmptyString;
  description: NonEmptyString;
  usage?: NonEmptyString;
};
/** A continuous query that agents may subscribe to. */
export const Query: z.ZodType<Query> = z.strictObject({
  query_id: NonEmptyString,
  title: NonEmptyString,
  description: NonEmptyString,
  usage: NonEmptyString.optional(),
});

/** The catalog. No query ID appears twice. */
export type ListQueriesResponse = {
  protocol_version: 1;
  router_id: RouterId;
  queries: Array<Query>;
};
/** The catalog. No query ID appears twice. */
export const ListQueriesResponse: z.ZodType<ListQueriesResponse> = z.strictObject({
  protocol_version: wire.constant(1),
  router_id: RouterId,
  queries: z.array(Query),
});

/** What happened to a row: insert, update or delete. */
export type Operation = "i" | "u" | "d";
/** What happened to a row: insert, update or delete. */
export const Operation: z.ZodType<Operation> = z.enum(["i", "u", "d"]);

/** An agent. Its three names are compared byte for byte. */
export type Subscriber = {
  namespace: IdentityPart;
  app_id: IdentityPart;
  agent_name: NonEmptyString;
};
/** An agent. Its three names are compared byte for byte. */
export const Subscriber: z.ZodType<Subscriber> = z.strictObject({
  namespace: IdentityPart,
  app_id: IdentityPart,
  agent_name: NonEmptyString,
});

/** Creates a rule, or replaces the operations of the rule with this incarnation. */
export type SubscribeRequest = {
  query_id: NonEmptyString;
  /** A set: its order means nothing. */
  operations: Array<Operation>;
  subscriber: Subscriber;
  subscription_incarnation: NonEmptyString;
};
/** Creates a rule, or replaces the operations of the rule with this incarnation. */
export const SubscribeRequest: z.ZodType<SubscribeRequest> = z.strictObject({
  query_id: NonEmptyString,
  operations: z.array(Operation).min(1).max(3).check(wire.uniqueStrings),
  subscriber: Subscriber,
  subscription_incarnation: NonEmptyString,
});

/** The rule as stored, and the inbox that its deliveries go to. */
export type SubscribeResponse = {
  query_id: NonEmptyString;
  /** A set: its order means nothing. */
  operations: Array<Operation>;
  subscription_incarnation: NonEmptyString;
  topic_name: NonEmptyString;
  status: "created" | "updated";
};
/** The rule as stored, and the inbox that its deliveries go to. */
export const SubscribeResponse: z.ZodType<SubscribeResponse> = z.strictObject({
  query_id: NonEmptyString,
  operations: z.array(Operation).min(1).max(3).check(wire.uniqueStrings),
  subscription_incarnation: NonEmptyString,
  topic_name: NonEmptyString,
  status: z.enum(["created", "updated"]),
});

/** Why a tool call failed. After `state_unavailable` the change may or may not have been made. */
export type ToolError = {
  code: "invalid_arguments" | "unknown_query" | "incarnation_conflict" | "state_unavailable";
  message: NonEmptyString;
};
/** Why a tool call failed. After `state_unavailable` the change may or may not have been made. */
export const ToolError: z.ZodType<ToolError> = z.strictObject({
  code: z.enum(["invalid_arguments", "unknown_query", "incarnation_conflict", "state_unavailable"]),
  message: NonEmptyString,
});

/** Removes the rule with this incarnation. */
export type UnsubscribeRequest = {
  query_id: NonEmptyString;
  subscriber: Subscriber;
  subscription_incarnation: NonEmptyString;
};
/** Removes the rule with this incarnation. */
export const UnsubscribeRequest: z.ZodType<UnsubscribeRequest> = z.strictObject({
  query_id: NonEmptyString,
  subscriber: Subscriber,
  subscription_incarnation: NonEmptyString,
});

/** The rule is gone. `removed` is false if there was none. */
export type UnsubscribeResponse = {
  query_id: NonEmptyString;
  removed: boolean;
};
/** The rule is gone. `removed` is false if there was none. */
export const UnsubscribeResponse: z.ZodType<UnsubscribeResponse> = z.strictObject({
  query_id: NonEmptyString,
  removed: z.boolean(),
});
