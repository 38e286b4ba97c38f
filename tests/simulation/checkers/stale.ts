import { isSurelyAfter, mayBeAfter } from "../journal-history.ts";
import { Violation } from "./violation.ts";

/** Whether the change takes its row out of what a subscription with these options wants. */
export const settlesRow = ({ op, isOpen }, { where }) => op === "d" || (where !== undefined && isOpen === false);

/** With `stale`, a handler gets no row that the agent knew to be settled, and a first attempt gets the latest state. */
export function checkNothingSettled({ journal, claim, handling }) {
  for (const entries of claim.members) {
    const own = entries.at(-1);
    const { n, op, queryId, id } = own.change;
    if (op === "d") continue;
    const row = journal.changesOf(queryId, id).filter(({ incarnation }) => incarnation === own.incarnation);
    const known = row.filter((each) => each.id <= claim.readId && isSurelyAfter(each, own));
    const isLatest = (entry) => row.every((each) => each === entry || isSurelyAfter(entry, each));
    const settling = known.find(
      (each) => each.change.op === "d" || (settlesRow(each.change, handling) && isLatest(each)),
    );
    const proof = settlesRow(own.change, handling) ? own : settling;
    if (proof) throw new Violation("settled", `${queryId} ${n} woke, though ${proof.change.n} had settled its row`);
    if (claim.isFirst && known.length > 0 && isLatest(known.at(-1)))
      throw new Violation("settled", `${queryId} ${n} woke without the later state ${known.at(-1).change.n}`);
  }
}

/**
 * For a change that was owed and never woke: whether a later one settled its row. With `coalesce`, a delete is merged
 * into what follows it. Gives nothing if the agent never had the change, since it has then been lost, and not skipped.
 */
export function wasRightlySkipped({ journal, change, handling }) {
  const row = journal.changesOf(change.queryId, change.id);
  const own = row.findLast((each) => each.change === change);
  if (!own) return undefined;
  if (change.op === "d" && !handling.coalesce) return false;
  return row.some((each) => mayBeAfter(each, own) && settlesRow(each.change, handling));
}
