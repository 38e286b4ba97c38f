import { type JournalState, laneRecordOf, type StoredWake } from "../journal/state.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { Lane } from "./lane.ts";
import type { LaneQueue } from "./lane-queue.ts";
import { keysOf, type PendingChange } from "./pending-change.ts";
import { replayPolicyOf } from "./replay-terms.ts";
import { membersOf } from "./stored-wakes.ts";

/** A lane that is neither suspended nor over. */
export interface OpenLane {
  readonly lane: Lane;
  readonly intent: Intent;
  readonly policy: Policy;
  /** All its stored wakes, and those among them whose time has come and whose keys are free. */
  readonly wakes: readonly StoredWake[];
  readonly due: readonly StoredWake[];
}

/** A lane's live changes, or those of one replay, which could run a wake if budget and places allow. */
export interface Contender extends OpenLane {
  readonly replayId: string | undefined;
  readonly queue: LaneQueue;
  /** Only its own. A wake leaves this list as it is started. */
  readonly due: StoredWake[];
  /** The keys of the wakes that failed last, and its place in the order. */
  readonly failing: readonly string[];
  readonly priority: number;
  /** The number of its last call. The lowest is next. */
  turn: number;
}

interface Terms {
  readonly state: Readonly<JournalState>;
  readonly lowestPriority: number;
}

export function liveContenderOf(open: OpenLane, terms: Terms): Contender {
  return contenderOf({ ...open, queue: open.lane.queue, replayId: undefined }, terms);
}

/** Call it once the live wakes have been planned, since a replay's retry waits for any that has one of its keys. */
export function replayContendersOf(open: OpenLane, terms: Terms): Contender[] {
  const { lane, policy } = open;
  const isFree = (wake: StoredWake): boolean =>
    membersOf(wake, lane).every(([change]) => keysOf(change).every((key) => !lane.queue.isBusy(key)));
  return Array.from(lane.replayQueues, ([replayId, queue]) =>
    contenderOf({ ...open, policy: replayPolicyOf(policy), due: open.due.filter(isFree), queue, replayId }, terms),
  );
}

function contenderOf(own: OpenLane & Pick<Contender, "queue" | "replayId">, terms: Terms): Contender {
  const { lane, policy, replayId } = own;
  const wakes = own.wakes.filter((wake) => wake.replayId === replayId);
  const due = own.due.filter((wake) => wake.replayId === replayId);
  const { failing, outage, lastCall, lastSuccess } = laneRecordOf(terms.state, lane.queryId, replayId);
  // A lane that keeps failing, or asking to wait, must not starve those below it.
  const isFailing =
    outage !== null ||
    failing.length > 0 ||
    wakes.some(({ postponements, call }) => postponements > 0 && call > lastSuccess);
  return { ...own, wakes, due, failing, priority: isFailing ? terms.lowestPriority : policy.priority, turn: lastCall };
}

/**
 * The changes of the lane's other queues whose keys the contender must leave alone, so that one row never has two calls
 * at once. A live change waits only for a replay's call that is running, and a replay waits for every stored wake.
 */
export function blockingChangesOf({ lane, replayId }: Contender, { wakes }: Readonly<JournalState>): PendingChange[] {
  if (replayId !== undefined) return [...lane.claimed.values()].filter((change) => change.replayId !== replayId);
  return wakes
    .filter((wake) => wake.replayId !== undefined && wake.queryId === lane.queryId && wake.status.is === "running")
    .flatMap((wake) => membersOf(wake, lane).flat());
}
