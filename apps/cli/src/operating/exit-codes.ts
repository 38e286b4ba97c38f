import { CodedError } from "@drasi-agent-router/runtime";

export const exitCodes = {
  ok: 0,
  /** The work failed, in whole or in part. */
  failed: 1,
  /** A flag, a file or the configuration is wrong. */
  bad_config: 2,
  /** Nothing answered, or not what was meant. */
  unreachable: 3,
  access_refused: 4,
  /** The command worked, and what it found needs attention. */
  trouble: 5,
} as const;

/** Ends a command. Its message says how to put things right. */
export class CommandError extends CodedError<"failed" | "bad_config" | "unreachable" | "access_refused"> {}

export function exitCodeOf(error: unknown): number {
  if (error instanceof CommandError) return exitCodes[error.code];
  return error instanceof CodedError && error.code === "bad_config" ? exitCodes.bad_config : exitCodes.failed;
}
