import { digest } from "../digest.ts";
import type { Journal } from "../journal/journal.ts";
import { decodeRecord, type JournalRecord } from "../journal/record.ts";
import type { StoredWake } from "../journal/state.ts";
import { lastOf, type MergedChange, type PendingChange } from "../schedule/pending-change.ts";
import type { PlannedWake } from "../schedule/plan.ts";
import type { Policy } from "../subscriptions/policy.ts";
import type { AgentWake } from "../wake.ts";
import { eventIdsOf, loadEntries, rowChangeOf } from "./changes.ts";
import type { Observer } from "./observer.ts";

/** A wake with its rows. It is loaded anew for each attempt, so what a handler does to them reaches no later one. */
export interface LoadedWake {
  /** As it is stored, or is about to be. */
  readonly stored: StoredWake;
  readonly members: readonly MergedChange[];
  /** These two have an item for each of the `members`. */
  readonly changes: AgentWake["changes"];
  readonly keyHashes: readonly (readonly string[])[];
  readonly eventIds: readonly string[];
  readonly traceparents: readonly (string | undefined)[];
  readonly policy: Policy;
  readonly instructions: string;
}

/** Of a merged change, only the first and the last entries are read. */
export async function loadWake(
  { lane, changes: members, stored }: PlannedWake,
  { journal, observer, inbox }: { journal: Journal; observer: Observer; inbox: string },
): Promise<LoadedWake> {
  const { queryId } = lane;
  const entries = await loadEntries(
    journal,
    members.flatMap((merged) => [merged[0], lastOf(merged)]),
  );
  const records = new Map(Array.from(entries, ([id, { text }]) => [id, decodeRecord(text, "value")]));
  const recordOf = ({ id }: PendingChange): JournalRecord => records.get(id) as JournalRecord;
  const changes = members.map((merged) => {
    const last = recordOf(lastOf(merged));
    return {
      eventId: last.data.eventId,
      idempotencyKey: digest(`${inbox} ${last.fingerprint}`),
      ...rowChangeOf(recordOf(merged[0]), last),
      ...(merged.length > 1 && { mergedEventIds: eventIdsOf(queryId, merged.slice(0, -1)) }),
    } as AgentWake["changes"][number];
  });
  const ids = members.map((merged) => merged.map(({ id }) => id));
  const { fingerprint } = recordOf((members[0] as MergedChange)[0]);
  return {
    stored: stored ?? newWake(digest(JSON.stringify([inbox, ids, fingerprint])), queryId, ids),
    members,
    changes,
    keyHashes: changes.map((change) => observer.keyHashesOf(queryId, change)),
    eventIds: changes.flatMap(({ mergedEventIds = [], eventId }) => [...mergedEventIds, eventId]),
    traceparents: Array.from(records.values(), ({ traceparent }) => traceparent),
    policy: lane.policy as Policy,
    instructions: lane.intent?.instructions ?? "",
  };
}

function newWake(key: string, queryId: string, members: number[][]): StoredWake {
  const counts = { attempts: 0, excused: 0, postponements: 0, interruptions: 0, call: 0 };
  return {
    key,
    queryId,
    members,
    isHalf: false,
    ...counts,
    firstFailedCall: null,
    status: { is: "waiting", until: 0 },
  };
}
