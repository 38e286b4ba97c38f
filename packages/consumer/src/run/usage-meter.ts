import { describeIssue } from "@drasi-agent-router/runtime";
import type { AttemptResult } from "../schedule/retries.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { type Amount, nanosOf, usageSchema } from "../subscriptions/spend-options.ts";
import type { Usage } from "../wake.ts";

/** Adds up what one call reports. */
export class UsageMeter {
  readonly #reserve: Amount;
  #tokens: number | undefined;
  #nanos: number | undefined;

  constructor(reserve: Amount) {
    this.#reserve = reserve;
  }

  /** The reserve, or what has been reported if that is more. */
  get held(): Amount {
    const { tokens, nanos } = this.#reserve;
    return { tokens: Math.max(tokens, this.#tokens ?? 0), nanos: Math.max(nanos, this.#nanos ?? 0) };
  }

  readonly report = (usage: Usage): void => {
    const { data, error } = usageSchema.safeParse(usage);
    if (error) throw new SubscriptionError("invalid_arguments", `report: ${describeIssue(error, "usage")}`);
    if (data.tokens !== undefined) this.#tokens = (this.#tokens ?? 0) + data.tokens;
    if (data.cost !== undefined) this.#nanos = (this.#nanos ?? 0) + nanosOf(data.cost);
  };

  /** A call that was cut short may have spent more than it could report, and so keeps its reserve. */
  chargeFor(result: AttemptResult): Amount {
    const hasRunItsCourse =
      ["finished", "gave_up", "postponed"].includes(result.is) ||
      (result.is === "failed" && result.failure.reason !== "timeout");
    if (!hasRunItsCourse) return this.held;
    return { tokens: this.#tokens ?? this.#reserve.tokens, nanos: this.#nanos ?? this.#reserve.nanos };
  }
}
