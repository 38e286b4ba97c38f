import { decodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import { z } from "zod";
import { type Change, operations } from "../change.ts";

/** Where a change stands in its query's history. Drasi's own reaction does not say. */
export interface Position {
  readonly stream: string;
  readonly index: number;
  readonly sequence: bigint;
  /** It is the last change of its packed event. */
  readonly last: boolean;
}

export type Notification =
  | {
      readonly kind: "change";
      readonly uri: string;
      readonly change: Omit<Change, "queryId">;
      readonly position: Position | undefined;
    }
  | { readonly kind: "gap"; readonly uri: string }
  | { readonly kind: "list_changed" }
  | { readonly kind: "other" };

export const sequenceText: z.ZodType<bigint, string> = z
  .string()
  .regex(/^\d{1,40}$/)
  .transform(BigInt);

const envelope = z.object({ method: z.string().optional(), params: z.unknown().optional() });
const updated = z.object({
  uri: z.string(),
  operation: z.enum(operations).optional().catch(undefined),
  data: z.custom<JsonValue>().optional(),
  _meta: z.record(z.string(), z.unknown()).optional(),
});
const changeMeta = z.object({
  stream: z.string(),
  index: z.int(),
  sequence: sequenceText,
  templated: z.boolean().default(false),
  last: z.boolean().default(false),
});

/** Throws if the text is no message, or is an update of no resource. */
export function readNotification(text: string): Notification {
  const { method, params } = envelope.parse(decodeJson(text));
  if (method === "notifications/resources/list_changed") return { kind: "list_changed" };
  if (method !== "notifications/resources/updated") return { kind: "other" };
  const { uri, operation, data, _meta } = updated.parse(params);
  if (operation === undefined || data === undefined) return { kind: "gap", uri };
  const position = changeMeta.safeParse(_meta?.["drasi-agent-router/change"]).data;
  const change = { operation, data, reconstructed: false, templated: position?.templated ?? true };
  return { kind: "change", uri, change, position };
}
