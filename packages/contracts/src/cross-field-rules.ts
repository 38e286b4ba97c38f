// The two models with a rule that JSON Schema cannot state. No other model contains either.
import type * as z from "zod";
import { eventIdMatchesEvent } from "./event-id.ts";
import * as generated from "./generated/models.ts";
import { broken } from "./wire-values.ts";

const when = ({ issues }: z.core.ParsePayload): boolean => issues.length === 0;

/** One change for one subscriber. */
export type AgentDelivery = generated.AgentDelivery;
export const AgentDelivery: z.ZodType<AgentDelivery> = generated.AgentDelivery.refine(eventIdMatchesEvent, {
  ...broken("eventId", "must name the event's query, sequence and operation, then a position in plain digits"),
  path: ["eventId"],
  when,
});

/** The catalog. */
export type ListQueriesResponse = generated.ListQueriesResponse;
export const ListQueriesResponse: z.ZodType<ListQueriesResponse> = generated.ListQueriesResponse.refine(
  ({ queries }) => new Set(queries.map((query) => query.query_id)).size === queries.length,
  { ...broken("uniqueQueryIds", "must not repeat a query ID"), path: ["queries"], when },
);
