import FlatQueue from "flatqueue";
import { type Outcome, outcomes } from "../journal/outcomes.ts";
import type { StoredWake } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { Completion, Lane } from "./lane.ts";
import { followsItsRow, lastOf, type MergedChange, mayMerge, type PendingChange } from "./pending-change.ts";
import { membersOf } from "./stored-wakes.ts";

// A change that follows its row ends when a later one shows that the row has left the result, or no longer passes
// `where`. A later change that would wake nobody is kept as a marker for as long as an earlier one may need it.

export interface SweepTerms {
  readonly lane: Lane;
  readonly policy: Policy;
  readonly nowMs: number;
  /** Applies `where` to the first's operation and `before`, and the latest's `after`. Gives nothing if they pass. */
  readonly judge: (first: PendingChange, latest: PendingChange) => Promise<Outcome | undefined>;
}

/** The keys of one lane that must be swept, now or later. */
export class KeysToSweep {
  readonly now: Set<string> = new Set();
  readonly #later = new FlatQueue<string>();

  get nextMs(): number {
    return this.#later.peekValue() ?? Number.POSITIVE_INFINITY;
  }

  addLater(key: string, atMs: number): void {
    this.#later.push(key, atMs);
  }

  gather(nowMs: number): void {
    while (this.nextMs <= nowMs) this.now.add(this.#later.pop() as string);
    if (this.#later.length === 0) this.#later.shrink();
  }
}

export interface SweptKey {
  /** Their changes have left the queue. */
  readonly completions: Completion[];
  /** When to sweep it again, if only time is lacking. */
  readonly againMs: number | undefined;
}

/** Ends what has gone stale among a key's waiting changes, and the markers that are of no more use. */
export async function sweepKey(key: string, terms: SweepTerms): Promise<SweptKey> {
  const { lane, policy, nowMs } = terms;
  const { queryId, queue } = lane;
  const changes = queue.changesOf(key);
  const ends = new Map<PendingChange, Outcome>();
  /** The markers that still show something. */
  const needed = new Set<PendingChange>();
  if (queue.isBusy(key) && policy.stale !== "run") {
    const exit = exitAmong(changes);
    if (exit) needed.add(exit);
  }
  for (const { run, exit } of runsOf(changes, policy)) {
    if (exit && run[0].initial === "first" && run[0] === changes[0] && !queue.isBusy(key)) {
      // The agent has never seen the row, so its delete goes too: in the same write, and once nothing can come between.
      const settledMs = exit.arrivedMs + limits.orderWindowMs;
      if (settledMs > nowMs) return { completions: [], againMs: settledMs };
      for (const change of [...run, exit]) ends.set(change, outcomes.initialCancelled);
    } else if (exit) endRun(run, exit, { ends, policy });
    else if (await refreshRun(run, ends, terms)) needed.add(lastOf(run));
  }
  // The last shows the row's latest state to an approval, and to an earlier change that has yet to arrive.
  const last = changes.at(-1);
  let againMs: number | undefined;
  if (last?.marker && !needed.has(last)) {
    const isAnyWaiting = queue.isBusy(key) || changes.some((change) => !change.marker && !ends.has(change));
    const settledMs = last.arrivedMs + limits.orderWindowMs;
    if (!isAnyWaiting && settledMs > nowMs) againMs = settledMs;
    if (isAnyWaiting || againMs !== undefined) needed.add(last);
  }
  for (const change of changes)
    if (change.marker && !needed.has(change) && !ends.has(change)) ends.set(change, change.marker);
  queue.remove([...ends.keys()]);
  return { completions: Array.from(ends, ([change, outcome]) => ({ queryId, changes: [change], outcome })), againMs };
}

/** Each change that follows its row, with the inserts and updates after it, and the delete that comes next if one does. */
function* runsOf(
  changes: readonly PendingChange[],
  { stale }: Policy,
): Generator<{ run: MergedChange; exit: PendingChange | undefined }> {
  for (let start = 0; start < changes.length; start++) {
    if (!followsItsRow(changes[start] as PendingChange, stale !== "run")) continue;
    let end = start + 1;
    for (let next = changes[end]; next && mayMerge(next) && next.op !== "d"; ) next = changes[++end];
    const next = changes[end];
    yield {
      run: changes.slice(start, end) as unknown as MergedChange,
      exit: next && mayMerge(next) ? next : undefined,
    };
    start = end;
  }
}

function endRun(
  run: MergedChange,
  exit: PendingChange,
  { ends, policy }: { ends: Map<PendingChange, Outcome>; policy: Policy },
): void {
  const { initial } = run[0];
  // Merging does as much, and also spares the handler a delete of a row that it never saw.
  if (policy.coalesce && !initial && !exit.marker && run.every(({ group }) => group === exit.group)) return;
  for (const change of run) ends.set(change, outcomes.rowLeft);
}

/** Ends the run's first changes while they fail `where`, and resolves with whether any that wakes is left. */
async function refreshRun(run: MergedChange, ends: Map<PendingChange, Outcome>, terms: SweepTerms): Promise<boolean> {
  const { lane, policy, judge } = terms;
  const latest = lastOf(run);
  for (const [at, change] of run.entries()) {
    if (change.marker) continue;
    // With `coalesce`, the merged change is filtered when its time comes.
    const outcome = change === latest || policy.coalesce ? undefined : await judge(change, latest);
    if (outcome) ends.set(change, outcome);
    else {
      if (latest.group !== undefined) lane.queue.regroup(run.slice(at), latest.group);
      return true;
    }
  }
  return false;
}

/** The first delete, unless the row has changed its key before that. */
function exitAmong(changes: readonly PendingChange[]): PendingChange | undefined {
  const next = changes.find((change) => !mayMerge(change) || change.op === "d");
  return next && mayMerge(next) ? next : undefined;
}

/** Those of a stored wake's members that have gone stale. */
export async function staleMembersOf(wake: StoredWake, { lane, judge }: SweepTerms): Promise<Completion[]> {
  const stale: Completion[] = [];
  for (const changes of membersOf(wake, lane)) {
    const [first, last] = [changes[0], lastOf(changes)];
    if (!mayMerge(last) || last.op === "d") continue;
    const later = lane.queue.changesOf(last.key as string);
    const latest = later.every(mayMerge) ? later.at(-1) : undefined;
    const outcome = exitAmong(later) ? outcomes.rowLeft : latest && (await judge(first, latest));
    // A `where` that cannot judge the latest row does not make the earlier change a bad one.
    if (outcome && outcome.fate !== "dead") stale.push({ queryId: lane.queryId, changes, outcome });
  }
  return stale;
}
