import { describeError, startSpan, traceparentOf } from "@drasi-agent-router/runtime";
import { SpanStatusCode, trace, context as traceContext } from "@opentelemetry/api";
import type { AgentContext } from "../context.ts";
import type { StoredWake } from "../journal/state.ts";
import type { AttemptResult } from "../schedule/retries.ts";
import { typed } from "../subscriptions/row-schema.ts";
import type { AgentWake, ErrorHandler } from "../wake.ts";
import { type AttemptTerms, attempt } from "./attempt.ts";
import type { AuditRecord } from "./audit.ts";
import type { LoadedWake } from "./load-wake.ts";
import { type WakeScope, wakeScope } from "./wake-scope.ts";

export interface CallTerms extends AttemptTerms {
  readonly context: AgentContext;
  readonly onError: ErrorHandler | undefined;
}

/** The three results that the audit, the metrics and a span tell apart. */
export function resultName({ is }: AttemptResult): AuditRecord["result"] {
  return is === "finished" ? is : is === "postponed" || is === "stopped" ? "postponed" : "failed";
}

/** Gives one wake to its handler. It never rejects. */
export async function callHandler(
  { key: idempotencyKey, queryId, attempts }: StoredWake,
  { changes: untyped, traceparents, policy: { schema, onWake }, instructions }: LoadedWake,
  terms: CallTerms,
): Promise<{ result: AttemptResult; columns: string[] }> {
  const { routerId, subscriber, log } = terms.context;
  const about = { queryId, idempotencyKey, attempt: attempts + 1 };
  const span = startSpan("drasi wake", traceparents, {
    "drasi.agent": subscriber.agent_name,
    "drasi.query_id": queryId,
    "drasi.changes": untyped.length,
    "drasi.attempt": about.attempt,
    "drasi.idempotency_key": idempotencyKey,
  });
  const traceparent = traceparentOf(span);
  const scope: WakeScope = { columnsShown: undefined };
  const given = new Set<string>();
  let wake: AgentWake;
  const run = async (signal: AbortSignal): Promise<unknown> => {
    wake = { routerId, ...about, changes: untyped, instructions, ...(traceparent && { traceparent }), signal };
    if (schema) wake = { ...wake, changes: await Promise.all(untyped.map((change) => typed(change, schema))) };
    for (const { before, after } of wake.changes) for (const column in { ...before, ...after }) given.add(column);
    return wakeScope.run(scope, onWake, wake);
  };
  const onError = (error: unknown): void =>
    void (async () => terms.onError?.(error, wake))().catch((thrown: unknown) =>
      log.warn({ ...about, error: describeError(thrown) }, "onError threw."),
    );
  const active = trace.setSpan(traceContext.active(), span);
  const result = await traceContext.with(active, () => attempt({ run, onError }, terms));
  if ("failure" in result) {
    const { reason, detail } = result.failure;
    span.setStatus({ code: SpanStatusCode.ERROR, message: reason });
    // A `GiveUp` reason is the handler's own text, and may quote a row.
    log.warn({ ...about, reason, detail: result.is === "gave_up" ? undefined : detail }, "A wake failed.");
  }
  span.setAttribute("drasi.result", resultName(result)).end();
  return { result, columns: [...(scope.columnsShown ?? given)].sort() };
}
