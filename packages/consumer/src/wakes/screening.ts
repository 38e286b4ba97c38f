import type { StandardSchemaV1 } from "@standard-schema/spec";
import { digest } from "../journal/inbox-message.ts";
import { differsIn, keysOf, type Policy } from "../policies/policy.ts";
import { type Outcome, outcomes } from "./ending.ts";
import { cancels, changeOf, lastOf, type Run } from "./merge.ts";
import type { Change } from "./wake.ts";
import type { Held } from "./window.ts";

/** What a policy makes of one change, worked out once. */
export interface Screening {
  readonly policy: Policy;
  /** Hashes, which differ between queries. */
  readonly keys: readonly string[];
  /** Set if the change needs no wake. */
  readonly outcome: Outcome | undefined;
  /** The last verdict on a merged run that ends in this change. */
  merged?: { readonly first: Held; readonly outcome: Outcome | undefined };
}

export async function screen(held: Held, policy: Policy): Promise<Screening> {
  const { key, coalesce, schema } = policy;
  const keys = key ? keysOf(key, changeOf([held])).map((each) => digest(JSON.stringify([held.queryId, each]))) : [];
  // Filtering a change that may yet be merged would hide the row's latest state, so that waits for the merge.
  let outcome = coalesce && keys.length === 1 ? undefined : filter([held], policy);
  if (schema && !outcome)
    outcome = await typed(changeOf([held]), schema).then(
      () => undefined,
      () => outcomes.invalidRow,
    );
  return { policy, keys, outcome };
}

/** Whether a run that is ready needs no wake after all. */
export function screenMerged(run: Run, screening: Screening): Outcome | undefined {
  if (!screening.policy.coalesce || screening.keys.length !== 1) return undefined;
  if (cancels(run)) return outcomes.cancelled;
  const last = lastOf(run).screening as Screening;
  if (last.merged?.first !== run[0]) last.merged = { first: run[0], outcome: filter(run, screening.policy) };
  return last.merged.outcome;
}

function filter(run: Run, { changed, where }: Policy): Outcome | undefined {
  if (changed && !differsIn(changed, changeOf(run))) return outcomes.unchanged;
  const passes = where ? where(changeOf(run, "text")) : true;
  return passes === undefined ? outcomes.filterFailed : passes ? undefined : outcomes.filtered;
}

/** Rejects if a row fails the schema. The schema's own messages may quote the row, so they are let go. */
export async function typed(change: Change, schema: StandardSchemaV1): Promise<Change> {
  const rows: Record<string, unknown> = {};
  for (const side of ["before", "after"] as const) {
    if (!change[side]) continue;
    const result = await schema["~standard"].validate(change[side]);
    if (result.issues) throw new RowSchemaError();
    rows[side] = result.value;
  }
  return { ...change, ...rows };
}

class RowSchemaError extends Error {}
