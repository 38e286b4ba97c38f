import { CodedError, describeError, startSpan, traceparentOf } from "@drasi-agent-router/runtime";
import { SpanStatusCode, trace, context as traceContext } from "@opentelemetry/api";
import type { AgentContext } from "../context.ts";
import { digest } from "../digest.ts";
import type { ResumeRecord } from "../journal/typed-record.ts";
import type { AttemptResult } from "../schedule/retries.ts";
import { typed } from "../subscriptions/row-schema.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import type { AgentWake, ErrorHandler, Resume, ResumeHandler, Usage } from "../wake.ts";
import { type AttemptTerms, attempt } from "./attempt.ts";
import type { AuditRecord } from "./audit.ts";
import type { CallRequests } from "./call-requests.ts";
import type { LoadedWake } from "./load-wake.ts";
import type { UsageMeter } from "./usage-meter.ts";
import { type WakeScope, wakeScope } from "./wake-scope.ts";

export interface CallTerms extends AttemptTerms {
  readonly context: AgentContext;
  readonly onError: ErrorHandler | undefined;
  readonly onResume: ResumeHandler | undefined;
}

export interface CallParts {
  readonly wake: LoadedWake;
  readonly meter: UsageMeter;
  readonly requests: CallRequests;
  readonly spendLeft: Usage | undefined;
}

/** The results that the audit, the metrics and a span tell apart. */
export function resultName({ is }: AttemptResult): AuditRecord["result"] {
  return is === "finished" || is === "aborted" ? is : is === "postponed" || is === "stopped" ? "postponed" : "failed";
}

/** A resume keeps its key through a redrive too. */
export function idempotencyKeyOf({ stored, resume }: LoadedWake): string {
  return resume ? digest(`${resume.id} ${resume.outcome}`) : stored.key;
}

/** Gives one wake to its handler. It never rejects. */
export async function callHandler(
  { wake: loaded, meter, requests, spendLeft }: CallParts,
  terms: CallTerms,
): Promise<{ result: AttemptResult; columns: string[] }> {
  const { stored, changes: untyped, traceparents, policy, intent, resume } = loaded;
  const { routerId, subscriber, log } = terms.context;
  const about = { queryId: stored.queryId, idempotencyKey: idempotencyKeyOf(loaded), attempt: stored.attempts + 1 };
  const span = startSpan(resume ? "drasi resume" : "drasi wake", traceparents, {
    "drasi.agent": subscriber.agent_name,
    "drasi.query_id": about.queryId,
    "drasi.changes": untyped.length,
    "drasi.attempt": about.attempt,
    "drasi.idempotency_key": about.idempotencyKey,
  });
  const optional = defined({ traceparent: traceparentOf(span), spendLeft });
  const scope: WakeScope = { columnsShown: undefined };
  const given = new Set<string>();
  let wake: AgentWake | Resume;
  const run = async (signal: AbortSignal): Promise<void> => {
    const fields = { routerId, ...about, changes: untyped, instructions: intent.instructions, ...optional, signal };
    const methods = { report: meter.report, wait: requests.wait };
    const { schema, onWake } = policy;
    if (resume) wake = withMethods({ ...fields, ...outcomeOf(resume) }, methods) as Resume;
    else wake = withMethods(fields, { ...methods, askApproval: requests.askApproval }) as AgentWake;
    if (schema && !resume) fields.changes = await Promise.all(untyped.map((change) => typed(change, schema)));
    for (const { before, after } of wake.changes) for (const column in { ...before, ...after }) given.add(column);
    await wakeScope.run(scope, () =>
      resume ? (terms.onResume ?? lackingOnResume)(wake as Resume) : onWake(wake as AgentWake),
    );
    await requests.settled();
  };
  const onError = (error: unknown): void =>
    void (async () => terms.onError?.(error, wake))().catch((thrown: unknown) =>
      log.warn({ ...about, error: describeError(thrown) }, "onError threw."),
    );
  const active = trace.setSpan(traceContext.active(), span);
  const result = await traceContext.with(active, () => attempt({ run, onError }, terms));
  requests.close();
  if ("failure" in result) {
    const { reason, detail } = result.failure;
    span.setStatus({ code: SpanStatusCode.ERROR, message: reason });
    // A `GiveUp` reason is the handler's own text, and may quote a row.
    log.warn({ ...about, reason, detail: result.is === "gave_up" ? undefined : detail }, "A wake failed.");
  }
  span.setAttribute("drasi.result", resultName(result)).end();
  return { result, columns: [...(scope.columnsShown ?? given)].sort() };
}

/** They are not enumerable, so a program can still copy or serialise a wake's fields. */
function withMethods<Fields extends object>(fields: Fields, methods: object): Fields {
  for (const [name, value] of Object.entries(methods)) Object.defineProperty(fields, name, { value });
  return fields;
}

function outcomeOf({ id, outcome, note, action, by }: ResumeRecord): object {
  return defined({ id, outcome, note, action, by });
}

function lackingOnResume(): never {
  throw new CodedError("code_missing", "A wait has ended, and the agent has no onResume.");
}
