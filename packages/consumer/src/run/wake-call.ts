import { startSpan, traceparentOf } from "@drasi-agent-router/runtime";
import { SpanStatusCode, trace, context as traceContext } from "@opentelemetry/api";
import type { AgentContext } from "../context.ts";
import type { StoredWake } from "../journal/journal.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { typed } from "../subscriptions/row-schema.ts";
import { type AttemptResult, type AttemptTerms, attempt } from "./attempt.ts";
import type { AuditRecord } from "./audit.ts";
import { changeOf, type Run } from "../wakes/merge.ts";
import { type WakeScope, wakeScope } from "./wake-scope.ts";

export interface WakeCall {
  readonly wake: StoredWake;
  readonly runs: readonly Run[];
  readonly policy: Policy;
  readonly instructions: string;
}

/** Gives one stored wake to its handler. */
export async function callHandler(
  { routerId, subscriber, log }: AgentContext,
  { wake, runs, policy, instructions }: WakeCall,
  terms: AttemptTerms,
): Promise<{ result: AttemptResult; audit: AuditRecord }> {
  const { queryId } = (runs[0] as Run)[0];
  const { schema, onWake } = policy;
  const about = { queryId, idempotencyKey: wake.key };
  const scope: WakeScope = { columnsShown: undefined };
  const at = terms.clock.now();
  let given: string[] = [];
  const members = runs.flat();
  const span = startSpan(
    "drasi wake",
    members.map((held) => held.traceparent),
    {
      "drasi.agent": subscriber.agent_name,
      "drasi.query_id": queryId,
      "drasi.changes": runs.length,
      "drasi.attempt": wake.attempts + 1,
      "drasi.idempotency_key": wake.key,
    },
  );
  const traceparent = traceparentOf(span);
  const call = async (signal: AbortSignal): Promise<unknown> => {
    let changes = runs.map((run) => changeOf(run));
    if (schema) changes = await Promise.all(changes.map((change) => typed(change, schema)));
    given = changes.flatMap(({ before, after }) => Object.keys({ ...before, ...after }));
    return wakeScope.run(scope, onWake, {
      routerId,
      ...about,
      changes,
      instructions,
      attempt: wake.attempts + 1,
      ...(traceparent && { traceparent }),
      signal,
    });
  };
  const result = await traceContext.with(trace.setSpan(traceContext.active(), span), () => attempt(call, terms));
  if (result.is === "failed") span.setStatus({ code: SpanStatusCode.ERROR, message: result.failure.reason });
  span.setAttribute("drasi.result", result.is).end();
  if (result.is === "failed") {
    const { reason, detail } = result.failure;
    log.warn(
      { ...about, attempt: wake.attempts + 1, reason, detail: result.isFinal ? undefined : detail },
      "A wake failed.",
    );
  }
  const eventIds = members.map(({ eventId }) => eventId);
  const columns = [...(scope.columnsShown ?? new Set(given))].sort();
  return { result, audit: { at, ...about, eventIds, columns, result: result.is } };
}
