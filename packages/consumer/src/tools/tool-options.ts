import type { Operation } from "@drasi-agent-router/contracts";
import { ConfigError, describeIssue } from "@drasi-agent-router/runtime";
import { z } from "zod";

/** What a model asks for. Its `instructions` are the model's own text. */
export type SubscriptionRequest = { readonly queryId: string; readonly duringWake: boolean } & (
  | { readonly action: "subscribe"; readonly operations: readonly Operation[]; readonly instructions: string }
  | { readonly action: "unsubscribe" }
);

export interface ToolOptions {
  /** Four tools whatever the catalog's size, in place of two for each query. */
  readonly compact?: boolean | undefined;
  /** When the model may change subscriptions. The default is `outside-wakes`, since a row's text could steer it. */
  readonly allowChanges?: "outside-wakes" | "always" | "never" | undefined;
  /** Asked before each change. Anything but `true` refuses it. */
  readonly approve?: ((request: SubscriptionRequest) => boolean | Promise<boolean>) | undefined;
}

const schema = z.strictObject({
  compact: z.boolean().optional(),
  allowChanges: z.enum(["outside-wakes", "always", "never"]).optional(),
  approve: z.custom<ToolOptions["approve"]>((value) => typeof value === "function", "must be a function").optional(),
});

export function readToolOptions(given: unknown): ToolOptions {
  const { data, error } = schema.safeParse(given);
  if (!data) throw new ConfigError(`tools: ${describeIssue(error)}`);
  return data;
}
