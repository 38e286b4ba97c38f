import { CodedError } from "@drasi-agent-router/runtime";

export type LiveClientErrorCode =
  | "not_running"
  | "unreachable"
  | "timeout"
  | "unauthorized"
  | "unsupported"
  | "unknown_query"
  | "refused"
  | "bad_message"
  | "invalid_data"
  | "handler_timeout";

/** Its message never repeats the server's words, which may quote a row. */
export class LiveClientError extends CodedError<LiveClientErrorCode> {}

export function hasCode(error: unknown, ...codes: LiveClientErrorCode[]): error is LiveClientError {
  return error instanceof LiveClientError && codes.includes(error.code);
}
