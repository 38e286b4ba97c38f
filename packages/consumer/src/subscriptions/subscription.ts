import type { Operation } from "@drasi-agent-router/contracts";
import type { Intent, IntentStatus } from "./intent.ts";
import type { Handling } from "./subscription-options.ts";

/** What a program is shown of an intent. */
export interface Subscription extends Handling {
  readonly queryId: string;
  readonly operations: readonly Operation[];
  readonly instructions: string;
  readonly status: IntentStatus;
  readonly fixed: boolean;
  /** The sooner of the code's expiry and a model's. */
  readonly expiresAt?: number;
  /** The filter that a model set through the tools. A change must pass both this and `where`. */
  readonly modelWhere?: string;
}

export function subscriptionOf({
  queryId,
  operations,
  instructions,
  status,
  isFixed,
  expiresAt,
  handling,
  narrowing,
}: Intent): Subscription {
  const ends = expiresAt === null ? {} : { expiresAt };
  const options = { ...handling, ...(narrowing?.where !== undefined && { modelWhere: narrowing.where }) };
  return structuredClone({ ...options, queryId, operations, instructions, status, fixed: isFixed, ...ends });
}
