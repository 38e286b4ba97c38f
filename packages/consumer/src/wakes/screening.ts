import { digest } from "../digest.ts";
import { differsIn, keysOf } from "../subscriptions/columns.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { RowSchemaError, typed } from "../subscriptions/row-schema.ts";
import { died, type Outcome, outcomes } from "./ending.ts";
import { cancels, changeOf, lastOf, type Run } from "./merge.ts";
import type { Change } from "../wake.ts";
import type { Held } from "./window.ts";

/** What a policy makes of one change, worked out once. */
export interface Screening {
  readonly policy: Policy;
  /** Hashes, which differ between queries. */
  readonly keys: readonly string[];
  /** For the decision record. */
  readonly keyHashes: readonly string[];
  /** The handler would get it as an insert. */
  readonly isEntry: boolean;
  /** Set if the change needs no wake. */
  readonly outcome: Outcome | undefined;
  /** The last verdict on a merged run that ends in this change. */
  merged?: { readonly first: Held; readonly outcome: Outcome | undefined };
}

/** `rows` is the change, already read if the policy has a key. */
export async function screen(
  held: Held,
  policy: Policy,
  rows: Change | undefined,
): Promise<Omit<Screening, "keyHashes">> {
  const { key, coalesce, schema } = policy;
  const keys = key && rows ? keysOf(key, rows).map((each) => digest(JSON.stringify([held.queryId, each]))) : [];
  // Filtering a change that may yet be merged would hide the row's latest state, so that waits for the merge.
  let outcome = coalesce && keys.length === 1 ? undefined : filter([held], policy);
  let { op } = held;
  try {
    if (schema && !outcome) ({ op } = await typed(changeOf([held]), schema));
  } catch (error) {
    const detail = error instanceof RowSchemaError ? error.message : "The subscription's schema threw.";
    outcome = died({ reason: "invalid_row", detail });
  }
  return { policy, keys, outcome, isEntry: op === "i" };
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
