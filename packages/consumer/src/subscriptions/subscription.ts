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
  readonly expiresAt?: number;
}

export function subscriptionOf({
  queryId,
  operations,
  instructions,
  status,
  isFixed,
  expiresAt,
  handling,
}: Intent): Subscription {
  const ends = expiresAt === null ? {} : { expiresAt };
  return structuredClone({ ...handling, queryId, operations, instructions, status, fixed: isFixed, ...ends });
}
