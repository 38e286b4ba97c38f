import { ConfigError } from "@drasi-agent-router/runtime";

export interface OperatorOptions {
  /** Demanded as a bearer token on every admin route. */
  readonly adminToken?: string | undefined;
  /** Lets a caller manage only the rules of its own Dapr app ID. */
  readonly restrictCallers?: boolean | undefined;
  /** How many decisions `explain` and `tail` can see. The default is 50,000, and 0 keeps none. */
  readonly decisionsMax?: number | undefined;
  /** The default is true. */
  readonly metrics?: boolean | undefined;
}

interface Checked {
  readonly adminToken: string | undefined;
  readonly restrictCallers: boolean;
  readonly decisionsMax: number;
  readonly hasMetrics: boolean;
}

export function readOperatorOptions(options: OperatorOptions): Checked {
  const { adminToken, restrictCallers = false, decisionsMax = 50_000, metrics = true } = options;
  if (!Number.isSafeInteger(decisionsMax) || decisionsMax < 0) {
    throw new ConfigError("decisionsMax or DECISIONS_MAX must be a whole number from 0 up.");
  }
  return { adminToken, restrictCallers, decisionsMax, hasMetrics: metrics };
}
