import { ContractError } from "@drasi-agent-router/contracts";
import type { z } from "zod";

/** An error whose message was written by us, so it is safe to log: it holds no row and no instructions. */
export class CodedError<Code extends string = string> extends Error {
  readonly code: Code;

  constructor(code: Code, message: string) {
    super(message);
    this.name = new.target.name;
    this.code = code;
  }
}

/**
 * - `unavailable`: the store failed, and a write may or may not have happened.
 * - `corrupt`, `unknown_format`: a stored document cannot be used, and was left as it is.
 * - `too_large`: the change would take a document past its limit, and was not made.
 */
export class StorageError extends CodedError<"unavailable" | "corrupt" | "unknown_format" | "too_large"> {}

/** Bad configuration. The message names the variable, option or file. */
export class ConfigError extends CodedError<"bad_config"> {
  constructor(message: string) {
    super("bad_config", message);
  }
}

/** A request that cannot be met. Its message is shown to the operator. */
export class AdminError extends CodedError<"invalid_arguments" | "not_found" | "forbidden"> {}

/** Describes an error for a log. Other people's messages may quote a row, so only the kind of error is given. */
export function describeError(error: unknown): string {
  if (error instanceof CodedError || error instanceof ContractError) return error.message;
  const kind = error instanceof Error ? error.constructor.name : typeof error;
  return /^\w{1,64}$/.test(kind) ? kind : "Error";
}

/** Names the first bad field and the rule that it breaks, never its value. `whole` names what has no field at fault. */
export function describeIssue({ issues: [issue] }: z.ZodError, whole = "options"): string {
  return `${issue?.path.join(".") || whole}: ${issue?.message}.`;
}
