import type { Fingerprints } from "../journal/fingerprints.ts";
import type { Journal, JournalEntry } from "../journal/journal.ts";
import { type Outcome, outcomes } from "../journal/outcomes.ts";
import { decodeRecord, type JournalRecord } from "../journal/record.ts";
import { limits } from "../limits.ts";
import type { Completion, Moment } from "../schedule/lane.ts";
import type { PendingChange } from "../schedule/pending-change.ts";
import { standingOf } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { inPages, rowChangeOf } from "./changes.ts";
import { IndexedLane } from "./indexed-lane.ts";
import type { Observer } from "./observer.ts";
import type { Screener } from "./screener.ts";

export interface IndexSources {
  readonly journal: Journal;
  readonly fingerprints: Fingerprints;
  readonly screener: Screener;
  readonly observer: Observer;
}

/** The subscriptions as they stood after a page was read, so that none of its changes is of a newer one. */
export interface SubscriptionView extends Moment {
  readonly intents: Intents;
  readonly policies: ReadonlyMap<string, Policy>;
  /** What the router sent before this time is a backlog. */
  readonly backlogBefore: number;
}

interface Read {
  readonly entry: JournalEntry;
  readonly record: JournalRecord;
}

/** The holder's index of every unfinished change. It reads the journal once, forward, and keeps no row. */
export class JournalIndex {
  readonly lanes: Map<string, IndexedLane> = new Map();
  readonly #sources: IndexSources;
  /** The latest time of admission among the changes that were read. */
  latestAt: number = Number.NEGATIVE_INFINITY;
  #lastId = -1;

  constructor(sources: IndexSources) {
    this.#sources = sources;
  }

  /** Some changes must be screened again before any wake is planned. */
  get hasUnread(): boolean {
    return [...this.lanes.values()].some(({ unread }) => unread.length > 0);
  }

  /** The next entries that the index lacks. Nothing changes until they are given to `take`. */
  async nextPage(): Promise<JournalEntry[]> {
    return this.#sources.journal.readAfter(this.#lastId, limits.page);
  }

  follow({ intents, policies, now }: SubscriptionView): void {
    for (const [queryId, lane] of this.lanes) lane.follow(intents.get(queryId), policies.get(queryId), now);
  }

  /** Indexes a page from `nextPage`, and gives the changes that need no wake. If it rejects, it has taken none. */
  async take(entries: readonly JournalEntry[], view: SubscriptionView): Promise<Completion[]> {
    const reads = entries.map(decoded);
    const { fingerprints } = this.#sources;
    await fingerprints.storeIfOver(limits.page.itemsMax);
    const duplicates = fingerprints.duplicatesAmong(reads);
    this.#lastId = entries.at(-1)?.id ?? this.#lastId;
    return this.#placeAll(reads, duplicates, view);
  }

  /** As `take`, for one page of the changes that must be screened again. */
  async rereadPage(view: SubscriptionView): Promise<Completion[]> {
    const lane = [...this.lanes.values()].find(({ unread }) => unread.length > 0);
    const [page = []] = inPages(lane?.unread ?? [], ({ bytes }) => bytes);
    const entries = await this.#sources.journal.read(page.map(({ id }) => id));
    lane?.unread.splice(0, page.length);
    return this.#placeAll(entries.map(decoded), new Set(), view);
  }

  async #placeAll(
    reads: readonly Read[],
    duplicates: ReadonlySet<number>,
    view: SubscriptionView,
  ): Promise<Completion[]> {
    if (reads.length === 0) return [];
    const { journal, screener, observer } = this.#sources;
    const members = new Set(journal.snapshot.state.wakes.flatMap((wake) => wake.members.flat()));
    const completions: Completion[] = [];
    for (const { entry, record } of reads) {
      const { subscriptionIncarnation, event } = record.data;
      const lane = this.#laneOf(event.payload.source.queryId, view);
      const { queryId, intent, policy } = lane;
      const change = pendingChangeOf({ entry, record }, lane.epochAt, view);
      this.latestAt = Math.max(this.latestAt, entry.at);
      const rows = rowChangeOf(record, record);
      if (policy) screener.setKeys(change, rows, { queryId, policy });
      if (members.has(change.id)) {
        if (intent?.incarnation !== subscriptionIncarnation) change.isStale = true;
        lane.claim([change]);
        continue;
      }
      let outcome =
        duplicates.has(change.id) && !change.isRedrive ? outcomes.duplicate : unwanted(lane, record, view.now);
      if (!outcome && policy && !lane.isSuspended) {
        // Filtering a change that may yet be merged would hide the row's latest state, so that waits for the merge.
        const isFilteredLater = policy.coalesce && change.key !== undefined && change.oldKey === undefined;
        if (!isFilteredLater) outcome = screener.filter(queryId, policy, rows, [entry.text, entry.text]);
        if (!outcome && policy.schema) outcome = await screener.checkSchema(change, rows, policy.schema);
      }
      if (outcome)
        completions.push({ queryId, changes: [change], outcome, keyHashes: observer.keyHashesOf(queryId, rows) });
      else if (lane.isSuspended) lane.setAside.push(change);
      else lane.queue.add(change);
      if (Number(event.ts_ms) < view.backlogBefore) lane.backlogReadMs = view.nowMs;
    }
    return completions;
  }

  #laneOf(queryId: string, { intents, policies, now }: SubscriptionView): IndexedLane {
    const known = this.lanes.get(queryId);
    if (known) return known;
    const lane = new IndexedLane(queryId, now);
    lane.follow(intents.get(queryId), policies.get(queryId), now);
    this.lanes.set(queryId, lane);
    return lane;
  }
}

function decoded(entry: JournalEntry): Read {
  return { entry, record: decodeRecord(entry.text, "value") };
}

/** Why the subscription no longer wants the change, if it does not. */
function unwanted(
  { intent, policy }: IndexedLane,
  { data, isRedrive }: JournalRecord,
  now: number,
): Outcome | undefined {
  const standing = standingOf(intent, data.subscriptionIncarnation, data.event.op);
  if (standing === "stale_incarnation" || standing === "operation_not_subscribed") return outcomes[standing];
  if ((intent?.expiresAt ?? Number.POSITIVE_INFINITY) <= now) return outcomes.subscriptionExpired;
  const catchUp = standing === "wanted" && !isRedrive ? policy?.catchUp : undefined;
  return typeof catchUp === "object" && now - Number(data.event.ts_ms) > catchUp.ageMsMax ? outcomes.tooOld : undefined;
}

function pendingChangeOf({ entry, record }: Read, epochAt: number, { now, nowMs }: Moment): PendingChange {
  const { eventId, event } = record.data;
  const position = eventId.slice(eventId.lastIndexOf(":") + 1);
  const change: PendingChange = {
    id: entry.id,
    bytes: entry.bytes,
    op: event.op,
    sequence: event.seq,
    position: position.length < 16 ? Number(position) : BigInt(position),
    sourceTag: Number(event.payload.source.ts_ms) | 0,
    // It cannot have come later than now, though a clock that was set back says so.
    arrivedMs: Math.floor(nowMs - Math.max(0, now - entry.at)),
    sentMs: Math.round(Number(event.ts_ms) - epochAt),
    key: undefined,
  };
  if (record.isRedrive) change.isRedrive = true;
  return change;
}
