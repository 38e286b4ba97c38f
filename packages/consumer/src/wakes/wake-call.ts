import type { AgentContext } from "../context.ts";
import type { StoredWake } from "../journal/journal.ts";
import type { Policy } from "../policies/policy.ts";
import { type AttemptResult, type AttemptTerms, attempt } from "./attempt.ts";
import type { AuditRecord } from "./audit.ts";
import { changeOf, type Run } from "./merge.ts";
import { typed } from "./screening.ts";
import { type WakeScope, wakeScope } from "./wake-scope.ts";

export interface WakeCall {
  readonly wake: StoredWake;
  readonly runs: readonly Run[];
  readonly policy: Policy;
  readonly instructions: string;
}

/** Gives one stored wake to its handler. */
export async function callHandler(
  { routerId, log }: AgentContext,
  { wake, runs, policy, instructions }: WakeCall,
  terms: AttemptTerms,
): Promise<{ result: AttemptResult; audit: AuditRecord }> {
  const { queryId } = (runs[0] as Run)[0];
  const { schema, onWake } = policy;
  const about = { queryId, idempotencyKey: wake.key };
  const scope: WakeScope = { columnsShown: undefined };
  const at = terms.clock.now();
  let given: string[] = [];
  const result = await attempt(async (signal) => {
    let changes = runs.map((run) => changeOf(run));
    if (schema) changes = await Promise.all(changes.map((change) => typed(change, schema)));
    given = changes.flatMap(({ before, after }) => Object.keys({ ...before, ...after }));
    return wakeScope.run(scope, onWake, {
      routerId,
      ...about,
      changes,
      instructions,
      attempt: wake.attempts + 1,
      signal,
    });
  }, terms);
  if (result.is === "failed") {
    const { reason, detail } = result.failure;
    log.warn(
      { ...about, attempt: wake.attempts + 1, reason, detail: result.isFinal ? undefined : detail },
      "A wake failed.",
    );
  }
  const eventIds = runs.flat().map(({ eventId }) => eventId);
  const columns = [...(scope.columnsShown ?? new Set(given))].sort();
  return { result, audit: { at, ...about, eventIds, columns, result: result.is } };
}
