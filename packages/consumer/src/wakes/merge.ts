import { decodeRecord } from "../journal/journal.ts";
import type { Change } from "../wake.ts";
import type { Held } from "./window.ts";

/** Changes of one key, in order, that the handler sees as one. Without `coalesce` there is only ever one. */
export type Run = readonly [Held, ...Held[]];

export const lastOf = (run: Run): Held => run.at(-1) as Held;

/** A row that came and went while it waited. */
export const cancels = (run: Run): boolean => run[0].screening?.isEntry === true && lastOf(run).op === "d";

/** Made anew on each call, so what a handler does to its rows reaches no later attempt. */
export function changeOf(run: Run, numbers: "value" | "text" = "value"): Change {
  const rowsOf = ({ item }: Held): Pick<Change, "before" | "after"> =>
    decodeRecord(item.text, numbers).data.event.payload;
  const first = rowsOf(run[0]);
  const { after } = run.length === 1 ? first : rowsOf(lastOf(run));
  const { before } = first;
  return {
    eventId: lastOf(run).eventId,
    op: before && after ? "u" : after ? "i" : "d",
    ...(before && { before }),
    ...(after && { after }),
    ...(run.length > 1 && { mergedEventIds: run.slice(0, -1).map(({ eventId }) => eventId) }),
  } as Change;
}
