import { CodedError } from "@drasi-agent-router/runtime";

const statuses = {
  bad_request: 400,
  not_json: 400,
  no_token: 401,
  bad_token: 401,
  expired_token: 401,
  bad_host: 403,
  bad_origin: 403,
  unknown_path: 404,
  unknown_session: 404,
  bad_method: 405,
  not_acceptable: 406,
  too_large: 413,
  rate_limit: 429,
  principal_session_limit: 429,
  session_limit: 503,
  keys_unavailable: 503,
} as const;

export type RefusalReason = keyof typeof statuses;

/** A request that is turned away before MCP sees it. The message goes to the client. */
export class Refusal extends CodedError<RefusalReason> {
  get status(): number {
    return statuses[this.code];
  }
}

/** `sessions` and `streams` are those open now. The rest only rise. */
export interface Counters {
  sessions: number;
  streams: number;
  /** Changes written to a stream, once for each client and without their twins. */
  notifications: number;
  /** Gaps told, once for each client and query. */
  gaps: number;
  readonly refusals: Partial<Record<RefusalReason | "unknown_query" | "denied_query", number>>;
}

export function countRefusal({ refusals }: Counters, reason: keyof Counters["refusals"]): void {
  refusals[reason] = (refusals[reason] ?? 0) + 1;
}
