import type { Operation } from "@drasi-agent-router/contracts";
import type { Fingerprints } from "../journal/fingerprints.ts";
import type { Journal, JournalEntry } from "../journal/journal.ts";
import { type Outcome, outcomes } from "../journal/outcomes.ts";
import { isReplaying, type StoredReplay } from "../journal/replays.ts";
import { isInLoadedRows } from "../journal/row-loads.ts";
import type { RowLoad } from "../journal/state.ts";
import { limits } from "../limits.ts";
import type { Completion, Moment } from "../schedule/lane.ts";
import { mayMerge, type PendingChange } from "../schedule/pending-change.ts";
import { standingOf } from "../subscriptions/intent.ts";
import type { Intents } from "../subscriptions/intent-store.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { inPages, type RowChange, rowChangeOf } from "./changes.ts";
import { decodeWork, pendingChangeOf, pendingResumeOf, type ReadChange, type ReadResume } from "./index-entry.ts";
import { IndexedLane } from "./indexed-lane.ts";
import type { Observer } from "./observer.ts";
import type { Screener } from "./screener.ts";

export interface IndexSources {
  readonly journal: Journal;
  readonly fingerprints: Fingerprints;
  readonly screener: Screener;
  readonly observer: Observer;
  readonly settings: { readonly onResume?: unknown };
}

/** The subscriptions as they stood after a page was read, so that none of its changes is of a newer one. */
export interface SubscriptionView extends Moment {
  readonly intents: Intents;
  readonly policies: ReadonlyMap<string, Policy>;
  readonly loads: RowLoad[];
  readonly replays: StoredReplay[];
  /** What the router sent before this time is a backlog. */
  readonly backlogBefore: number;
}

export interface TakenPage {
  /** The changes that need no wake. */
  readonly completions: Completion[];
  /** The changes that are news of a row: no copies, and none that an operator sent again. */
  readonly news: ReadChange[];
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

  follow(view: SubscriptionView): void {
    for (const lane of this.lanes.values()) followView(lane, view);
  }

  /** Indexes a page from `nextPage`. If it rejects, it has taken none. */
  async take(entries: readonly JournalEntry[], view: SubscriptionView): Promise<TakenPage> {
    const { changes, resumes } = decodeWork(entries);
    const { fingerprints } = this.#sources;
    await fingerprints.storeIfOver(limits.page.itemsMax);
    // Current rows and replayed changes enter the journal once, and would push deliveries out of the memory of duplicates.
    const duplicates = fingerprints.duplicatesAmong(changes.filter(({ record }) => !record.initial && !record.replay));
    this.#lastId = entries.at(-1)?.id ?? this.#lastId;
    const news = changes.filter(
      ({ entry, record }) => !duplicates.has(entry.id) && !record.isRedrive && !record.replay,
    );
    return { completions: await this.#placeAll({ changes, resumes }, duplicates, view), news };
  }

  /** As `take`, for one page of the changes that must be screened again. */
  async rereadPage(view: SubscriptionView): Promise<Completion[]> {
    const lane = [...this.lanes.values()].find(({ unread }) => unread.length > 0);
    const [page = []] = inPages(lane?.unread ?? [], ({ bytes }) => bytes);
    const entries = await this.#sources.journal.read(page.map(({ id }) => id));
    lane?.unread.splice(0, page.length);
    return this.#placeAll(decodeWork(entries), new Set(), view);
  }

  async #placeAll(
    { changes, resumes }: { changes: readonly ReadChange[]; resumes: readonly ReadResume[] },
    duplicates: ReadonlySet<number>,
    view: SubscriptionView,
  ): Promise<Completion[]> {
    if (changes.length + resumes.length === 0) return [];
    const { journal, screener, observer } = this.#sources;
    const members = new Set(journal.snapshot.state.wakes.flatMap((wake) => wake.members.flat()));
    const completions = resumes.flatMap((read) => this.#placeResume(read, members.has(read.entry.id), view) ?? []);
    for (const read of changes) {
      const { entry, record } = read;
      const { subscriptionIncarnation, event } = record.data;
      const lane = this.#laneOf(event.payload.source.queryId, view);
      const { queryId, intent, policy } = lane;
      const change = pendingChangeOf(read, lane.epochAt, view);
      this.latestAt = Math.max(this.latestAt, entry.at);
      const rows = rowChangeOf(record, record);
      if (policy) screener.setKeys(change, rows, { queryId, policy });
      if (members.has(change.id)) {
        if (intent?.incarnation !== subscriptionIncarnation) change.isOrphan = true;
        lane.claim([change]);
        continue;
      }
      const isCopy = duplicates.has(change.id) && !change.isRedrive;
      let outcome = isCopy ? outcomes.duplicate : ended(lane, subscriptionIncarnation, event.op, view.now);
      if (change.replayId !== undefined && !isReplaying(view, change.replayId)) outcome ??= outcomes.replayCancelled;
      if (!outcome && !lane.isSuspended) outcome = await this.#screen(change, { read, rows, lane, now: view.now });
      if (outcome)
        completions.push({ queryId, changes: [change], outcome, keyHashes: observer.keyHashesOf(queryId, rows) });
      else if (lane.isSuspended) lane.putAside(change);
      else lane.enqueue(change);
      if (Number(event.ts_ms) < view.backlogBefore && !record.replay) lane.backlogReadMs = view.nowMs;
    }
    return completions;
  }

  /** Gives nothing for a change that is to wait in its lane, perhaps only as a marker. */
  async #screen(change: PendingChange, found: Screened): Promise<Outcome | undefined> {
    const { read, rows, lane } = found;
    const { schema, groups } = lane.policy as Policy;
    const { data, initial, isRedrive, replay } = read.record;
    const isNews = !initial && !isRedrive && (!replay || replay.isMissed);
    if (lane.load && isNews && isInLoadedRows(lane.load, data.event)) return outcomes.inCurrentRows;
    const unwanted = this.#unwanted(change, found);
    if (unwanted && !(lane.followsRows && mayMerge(change) && unwanted.fate !== "dead")) return unwanted;
    const mayReachHandler = !unwanted || change.op !== "d";
    const { screener } = this.#sources;
    const invalid =
      mayReachHandler &&
      (screener.checkGroup(rows, groups) ?? (schema && (await screener.checkSchema(change, rows, schema))));
    if (invalid) return unwanted ?? invalid;
    if (unwanted) change.marker = unwanted;
    return undefined;
  }

  /** Why the subscription's options give the change no wake, if they give it none. */
  #unwanted(change: PendingChange, { read: { entry, record }, rows, lane, now }: Screened): Outcome | undefined {
    const { queryId, intent } = lane;
    const policy = lane.policy as Policy;
    const { catchUp, coalesce, wakes } = policy;
    if (!wakes) return outcomes.waitsOnly;
    if (!intent?.operations.includes(change.op)) return outcomes.otherOperation;
    const mayAge = typeof catchUp === "object" && !change.isRedrive && !record.initial;
    if (mayAge && now - Number(record.data.event.ts_ms) > catchUp.ageMsMax) return outcomes.tooOld;
    // Filtering a change that may yet be merged would hide the row's latest state, so that waits for the merge.
    const mayCoalesce = coalesce && change.replayId === undefined;
    if (mayCoalesce && change.key !== undefined && change.oldKey === undefined) return undefined;
    return this.#sources.screener.filter(queryId, policy, rows, [entry.text, entry.text]);
  }

  #placeResume(read: ReadResume, isMember: boolean, view: SubscriptionView): Completion | undefined {
    const { screener, settings } = this.#sources;
    const { queryId, incarnation, group } = read.resume;
    const [lane, change] = [this.#laneOf(queryId, view), pendingResumeOf(read, view)];
    if (group !== undefined && lane.policy?.groups) change.group = group;
    if (lane.intent?.incarnation !== incarnation) change.isOrphan = true;
    const outcome = ended(lane, incarnation, undefined, view.now);
    if (isMember) lane.claim([change]);
    else if (outcome) return { queryId, changes: [change], outcome };
    else if (lane.isSuspended) lane.putAside(change);
    else if (settings.onResume) lane.enqueue(change);
    else {
      lane.lackingCode.push(change);
      screener.warnOnce(
        { queryId, reason: "code_missing" },
        "A wait has ended, and is kept until the agent has onResume.",
      );
    }
    return undefined;
  }

  #laneOf(queryId: string, view: SubscriptionView): IndexedLane {
    const known = this.lanes.get(queryId);
    if (known) return known;
    const lane = new IndexedLane(queryId, view.now);
    followView(lane, view);
    this.lanes.set(queryId, lane);
    return lane;
  }
}

interface Screened {
  readonly read: ReadChange;
  readonly rows: RowChange;
  readonly lane: IndexedLane;
  readonly now: number;
}

function followView(lane: IndexedLane, { intents, policies, loads, replays, now }: SubscriptionView): void {
  lane.follow({ intent: intents.get(lane.queryId), policy: policies.get(lane.queryId), loads, replays, now });
}

/** Why the subscription no longer wants what was sent for it, if it does not. */
function ended(
  { intent }: IndexedLane,
  incarnation: string,
  op: Operation | undefined,
  now: number,
): Outcome | undefined {
  const standing = standingOf(intent, incarnation, op);
  if (standing === "stale_incarnation" || standing === "operation_not_subscribed") return outcomes[standing];
  return (intent?.expiresAt ?? Number.POSITIVE_INFINITY) <= now ? outcomes.subscriptionExpired : undefined;
}
