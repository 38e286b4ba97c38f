import type { Operation } from "@drasi-agent-router/contracts";
import { ConfigError, describeIssue } from "@drasi-agent-router/runtime";
import { z } from "zod";

/** What a model asks for. Its `instructions` and `where` are the model's own text. */
export type SubscriptionRequest = { readonly queryId: string; readonly duringWake: boolean } & (
  | {
      readonly action: "subscribe";
      readonly operations: readonly Operation[];
      readonly instructions: string;
      /** A change must pass this as well as the code's own `where`. If absent, the model's earlier one is removed. */
      readonly where?: string;
      /** Counted from the approval. If absent, the model's earlier expiry is removed. The code's own still applies. */
      readonly expiresInMs?: number;
    }
  | { readonly action: "unsubscribe" }
);

export interface ToolOptions {
  /** Four tools whatever the catalog's size, in place of two for each query. */
  readonly compact?: boolean | undefined;
  /** When the model may change subscriptions. The default is `outside-wakes`, since a row's text could steer it. */
  readonly allowChanges?: "outside-wakes" | "always" | "never" | undefined;
  /** With `false`, the subscribe tools take no filter and no expiry, and no tool shows a query's columns. */
  readonly filters?: boolean | undefined;
  /** Asked before each change. Anything but `true` refuses it. */
  readonly approve?: ((request: SubscriptionRequest) => boolean | Promise<boolean>) | undefined;
}

const schema = z.strictObject({
  compact: z.boolean().optional(),
  allowChanges: z.enum(["outside-wakes", "always", "never"]).optional(),
  filters: z.boolean().optional(),
  approve: z.custom<ToolOptions["approve"]>((value) => typeof value === "function", "must be a function").optional(),
});

export function readToolOptions(given: unknown): ToolOptions {
  const { data, error } = schema.safeParse(given);
  if (!data) throw new ConfigError(`tools: ${describeIssue(error)}`);
  return data;
}
