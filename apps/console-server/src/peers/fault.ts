import { CallError, type Fault } from "@drasi-agent-router/admin";
import { CodedError, describeError } from "@drasi-agent-router/runtime";

export function faultOf(error: unknown, since: number): Fault {
  if (error instanceof CallError || error instanceof CodedError)
    return { code: error.code, message: error.message, since };
  return { code: "internal", message: `It could not be read (${describeError(error)}).`, since };
}

/** For a part of an answer that a peer may lack, or that its token may not show. Any other failure still rejects. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof CallError && (error.status === 404 || error.code === "access_refused")) return undefined;
  throw error;
}
