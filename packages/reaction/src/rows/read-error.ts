import { CodedError } from "@drasi-agent-router/runtime";

/** Why a query's current rows cannot be given. Its message is safe to show to a client. */
export class ReadError extends CodedError<"unavailable" | "incomplete" | "too_large"> {}
