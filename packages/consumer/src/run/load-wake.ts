import { digest } from "../digest.ts";
import type { Journal, JournalEntry } from "../journal/journal.ts";
import { decodeRecord, type JournalRecord } from "../journal/record.ts";
import type { Reservation, StoredWake } from "../journal/state.ts";
import { decodeTypedRecord, type KeptChange, type ResumeRecord } from "../journal/typed-record.ts";
import { reservationOf } from "../schedule/group-limits.ts";
import { lastOf, type MergedChange, type PendingChange } from "../schedule/pending-change.ts";
import type { PlannedWake } from "../schedule/plan.ts";
import { groupOfWake } from "../schedule/stored-wakes.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { eventIdsOf, keptChangeOf, loadEntries } from "./changes.ts";
import type { Observer } from "./observer.ts";

/** A wake with its rows. It is loaded anew for each attempt, so what a handler does to them reaches no later one. */
export interface LoadedWake extends Contents {
  /** As it is stored, or is about to be. */
  readonly stored: StoredWake;
  readonly members: readonly MergedChange[];
  readonly group: string;
  readonly reserved: Reservation;
  readonly policy: Policy;
  readonly intent: Intent;
}

interface Contents {
  /** Unless it is a resume, one for each of the `members`. */
  readonly changes: readonly KeptChange[];
  /** A change as it was before the handler had it. */
  readonly original: (index: number) => KeptChange;
  /** One list for each of the `members`. */
  readonly keyHashes: readonly (readonly string[])[];
  readonly eventIds: readonly string[];
  readonly traceparents: readonly (string | undefined)[];
  readonly resume?: ResumeRecord | undefined;
}

interface WakeSources {
  readonly journal: Journal;
  readonly observer: Observer;
  readonly inbox: string;
}

/** Of a merged change, only the first and the last entries are read. */
export async function loadWake(planned: PlannedWake, sources: WakeSources): Promise<LoadedWake> {
  const { lane, changes: members, stored } = planned;
  const [policy, intent, group] = [lane.policy as Policy, lane.intent as Intent, groupOfWake(members)];
  const entries = await loadEntries(
    sources.journal,
    members.flatMap((merged) => [merged[0], lastOf(merged)]),
  );
  const [[first]] = members as [MergedChange];
  const ids = members.map((merged) => merged.map(({ id }) => id));
  const { key, ...contents } = first.resume
    ? resumeIn(entries.get(first.id) as JournalEntry)
    : changesIn(entries, { ...sources, members, ids, queryId: lane.queryId });
  const reserved = reservationOf(policy, group);
  const fresh = {
    ...newWake(key, lane.queryId, ids),
    ...(first.replayId !== undefined && { replayId: first.replayId }),
  };
  return { ...contents, stored: stored ?? fresh, members, group, reserved, policy, intent };
}

function changesIn(
  entries: ReadonlyMap<number, JournalEntry>,
  wake: WakeSources & { members: readonly MergedChange[]; ids: number[][]; queryId: string },
): Contents & { key: string } {
  const { members, ids, queryId, inbox, observer } = wake;
  const decoded = ({ id }: PendingChange): JournalRecord => decodeRecord(entries.get(id)?.text as string, "value");
  const records = new Map(Array.from(entries, ([id, { text }]) => [id, decodeRecord(text, "value")]));
  const recordOf = ({ id }: PendingChange): JournalRecord => records.get(id) as JournalRecord;
  const changeOf = (merged: MergedChange, read: typeof recordOf): KeptChange =>
    keptChangeOf(read(merged[0]), read(lastOf(merged)), inbox);
  const changes = members.map((merged) => {
    const change = changeOf(merged, recordOf);
    return merged.length > 1 ? { ...change, mergedEventIds: eventIdsOf(queryId, merged.slice(0, -1)) } : change;
  });
  const { fingerprint } = recordOf((members[0] as MergedChange)[0]);
  return {
    key: digest(JSON.stringify([inbox, ids, fingerprint])),
    changes,
    original: (index) => changeOf(members[index] as MergedChange, decoded),
    keyHashes: changes.map((change) => observer.keyHashesOf(queryId, change)),
    eventIds: changes.flatMap(({ mergedEventIds = [], eventId }) => [...mergedEventIds, eventId]),
    traceparents: Array.from(records.values(), ({ traceparent }) => traceparent),
  };
}

function resumeIn({ id, text }: JournalEntry): Contents & { key: string } {
  const resume = decodeTypedRecord(text) as ResumeRecord;
  const { change, keyHashes, eventId, traceparent } = resume;
  return {
    key: digest(`${id} ${resume.id}`),
    changes: change ? [change] : [],
    original: () => (decodeTypedRecord(text) as ResumeRecord).change as KeptChange,
    keyHashes: [keyHashes],
    eventIds: [eventId],
    traceparents: [traceparent],
    resume,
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
