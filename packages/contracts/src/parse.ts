import type * as z from "zod";
import { check } from "./check.ts";
import { ContractError } from "./contract-error.ts";
import { ListQueriesResponse } from "./cross-field-rules.ts";
import { decodeJson } from "./decode-json.ts";
import { encodeJson } from "./encode-json.ts";
import { RouterId } from "./generated/models.ts";

/** Checks a decoded document against every rule of a model. Rows in the result are the document's own, not copies. */
export function parse<Value>(model: z.ZodType<Value>, document: unknown): Value {
  return check(model, document);
}

/** Parses a catalog and checks whose it is. Take `expectedRouterId` from configuration, never from the catalog. */
export function parseCatalog(document: unknown, expectedRouterId: string): ListQueriesResponse {
  check(RouterId, expectedRouterId, "/expectedRouterId");
  const catalog = check(ListQueriesResponse, document);
  if (catalog.router_id !== expectedRouterId) {
    throw new ContractError("wrong_router", {
      path: "/router_id",
      rule: "expectedRouterId",
      problem: "is not the configured router",
    });
  }
  return catalog;
}

/** Checks a message and gives the document that its receiver will read: a copy, without unset optional fields. */
export function toWire<Value>(model: z.ZodType<Value>, value: NoInfer<Value>): Value {
  return decodeJson(encodeJson(check(model, value))) as Value;
}
