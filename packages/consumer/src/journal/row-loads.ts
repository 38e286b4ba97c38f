import type { AgentDelivery, Row } from "@drasi-agent-router/contracts";
import { rowKeyHash } from "@drasi-agent-router/runtime";
import type { Intent } from "../subscriptions/intent.ts";
import type { JournalState, RowLoad } from "./state.ts";

/** The source's clock may be this far ahead of the router's. */
const clockSlackMs = 1_000;

export function loadOf({ loads }: Pick<JournalState, "loads">, { queryId, incarnation }: Intent): RowLoad | undefined {
  return loads.find((load) => load.queryId === queryId && load.incarnation === incarnation);
}

/** It may belong to a subscription that has ended. */
export function latestLoadOf({ loads }: Pick<JournalState, "loads">, queryId: string): RowLoad | undefined {
  return loads.find((load) => load.queryId === queryId);
}

export function putLoad(state: JournalState, load: RowLoad): void {
  state.loads = [...state.loads.filter(({ queryId }) => queryId !== load.queryId), load];
}

/** Differs whenever a load has ended. */
export function doneLoadsOf({ loads }: Pick<JournalState, "loads">): string {
  return loads.flatMap(({ isDone, token }) => (isDone ? token : [])).join();
}

/** Whether the subscription is owed current rows that are not in the journal yet. */
export function isLoading(state: Pick<JournalState, "loads">, intent: Intent): boolean {
  const load = loadOf(state, intent);
  if (!load) return intent.startsFromCurrent;
  return !load.isDone && (load.kind === "resync" || intent.startsFromCurrent);
}

/** Whether the rows that a subscription started from already show this change. */
export function isInLoadedRows({ key, ranges }: RowLoad, { seq, ts_ms, payload }: AgentDelivery["event"]): boolean {
  // A restarted query uses its sequences again, so the time counts too. A bootstrap's changes have none of their own.
  const changedAt = Number(payload.source.ts_ms) || Number(ts_ms);
  const holds = ([, sequence, at]: RowLoad["ranges"][number]): boolean =>
    changedAt <= at + clockSlackMs && BigInt(seq) <= BigInt(sequence);
  if (!ranges.some(holds)) return false;
  // An update that changes the key is of two rows.
  const { before, after } = payload as { before?: Row; after?: Row };
  return [before, after].every((row) => {
    if (!row) return true;
    const position = rowKeyHash("", key.toSorted(), row);
    const range = position && ranges.find(([through]) => through === null || position <= through);
    return !!range && holds(range);
  });
}
