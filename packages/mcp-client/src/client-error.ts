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

/** Its message never repeats the server's words, which may quote a row. They are in its `cause`, which is never logged. */
export class LiveClientError extends CodedError<LiveClientErrorCode> {
  constructor(code: LiveClientErrorCode, message: string, cause?: Error) {
    super(code, message);
    if (cause) this.cause = cause;
  }
}

export function hasCode(error: unknown, ...codes: LiveClientErrorCode[]): error is LiveClientError {
  return error instanceof LiveClientError && codes.includes(error.code);
}
