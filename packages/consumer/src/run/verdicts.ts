/** From the global registry, so that every copy of this package in a process has the same two. */
const retryAfterBrand = Symbol.for("drasi-agent-router.RetryAfter");
const giveUpBrand = Symbol.for("drasi-agent-router.GiveUp");

const retryAfterMessage = "The wake asked to be run again later.";
const giveUpMessage = "The wake gave up.";

/** Throw it from a handler to have the wake run again after a wait, with no attempt used: for work that is not due yet. */
export class RetryAfter extends Error {
  override readonly name: string = "RetryAfter";
  readonly delayMs: number;

  constructor(delayMs: number) {
    super(retryAfterMessage);
    Object.defineProperty(this, retryAfterBrand, { value: true });
    // A missing or unreadable Retry-After header should not make a wake spin, or wait for ever.
    this.delayMs = Number.isFinite(delayMs) ? Math.max(0, delayMs) : 60_000;
  }
}

/** Throw it from a handler when no retry can help. The reason is kept in the dead letter, and is never logged. */
export class GiveUp extends Error {
  override readonly name: string = "GiveUp";
  readonly reason: string;

  constructor(reason: string) {
    super(giveUpMessage);
    Object.defineProperty(this, giveUpBrand, { value: true });
    // From JavaScript it may be anything, and it is still a GiveUp.
    this.reason = String(reason);
  }
}

/** True for one from any copy of the package, if its `delayMs` is a finite number that is not negative. Never throws. */
export function isRetryAfter(error: unknown): error is RetryAfter {
  return isVerdict(error, {
    brand: retryAfterBrand,
    name: "RetryAfter",
    message: retryAfterMessage,
    hasValidFields: ({ delayMs }) => typeof delayMs === "number" && Number.isFinite(delayMs) && delayMs >= 0,
  });
}

/** True for one from any copy of the package, if its `reason` is a string. Never throws. */
export function isGiveUp(error: unknown): error is GiveUp {
  return isVerdict(error, {
    brand: giveUpBrand,
    name: "GiveUp",
    message: giveUpMessage,
    hasValidFields: ({ reason }) => typeof reason === "string",
  });
}

interface VerdictMarks {
  readonly brand: symbol;
  readonly name: string;
  readonly message: string;
  readonly hasValidFields: (fields: Record<PropertyKey, unknown>) => boolean;
}

function isVerdict(error: unknown, { brand, name, message, hasValidFields }: VerdictMarks): boolean {
  try {
    const fields: Record<PropertyKey, unknown> = Object(error);
    // The first release has no brand. Another library may use the same name, but not with the same message too.
    const isOurs = fields[brand] === true || (fields.name === name && fields.message === message);
    return isOurs && hasValidFields(fields);
  } catch {
    // A getter or a proxy threw.
    return false;
  }
}
