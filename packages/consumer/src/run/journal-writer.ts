import { groupWeightMax, monotonicMs, weightOf } from "@drasi-agent-router/runtime";
import type { Fingerprints } from "../journal/fingerprints.ts";
import type { Finished, JournalLease } from "../journal/journal.ts";
import { outcomes } from "../journal/outcomes.ts";
import { decodeRecord } from "../journal/record.ts";
import { forgetEndedReplays } from "../journal/replays.ts";
import type { JournalState, StoredWake } from "../journal/state.ts";
import { encodeTypedRecord, type SpendRecord } from "../journal/typed-record.ts";
import { type Completion, type Moment, wallTime } from "../schedule/lane.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import { lastOf, type MergedChange } from "../schedule/pending-change.ts";
import {
  chargeGroup,
  type EndedCall,
  endCall,
  followClock,
  followedRecord,
  pruneLanes,
  type StateTerms,
  wasClockSetBack,
} from "../schedule/state-changes.ts";
import { nothing, periodOf, type SpendOptions } from "../subscriptions/spend-options.ts";
import { type CompleterSources, prepareCompletions } from "./completer.ts";
import type { Call } from "./running-wakes.ts";
import type { TypedRecords } from "./typed-records.ts";

export interface WriterOptions extends CompleterSources {
  readonly lease: JournalLease;
  readonly fingerprints: Fingerprints;
  readonly records: TypedRecords;
  readonly settings: { readonly pacing: Pacing; readonly retry: Retry; readonly spend?: SpendOptions | undefined };
  /** These changes have left the journal. */
  readonly onCompleted: (completion: Completion) => void;
}

/** A call that has ended, and all that is written with its result. */
interface CallEnd extends EndedCall {
  readonly queryId: string;
  readonly completions: readonly Completion[];
  readonly requests: readonly string[];
}

/** The typed records that a write finishes, and the most that its change appends. */
interface RecordChanges {
  readonly finished?: readonly Finished[];
  readonly appendWeight?: number;
}

const clockJitterMs = 2;

/** Makes the holder's writes. Each method may be called again after a rejection. */
export class JournalWriter {
  readonly #options: WriterOptions;
  #offsetMs = Number.POSITIVE_INFINITY;

  constructor(options: WriterOptions) {
    this.#options = options;
  }

  /** The two clocks keep one distance unless one is set, so that a time converted and back is the same time. */
  moment(): Moment {
    const { clock } = this.#options.context.backend;
    const now = clock.now();
    const offsetMs = Math.round(now - monotonicMs(clock));
    if (Math.abs(offsetMs - this.#offsetMs) > clockJitterMs) this.#offsetMs = offsetMs;
    return { now, nowMs: now - this.#offsetMs };
  }

  /** Picks up from the last holder, which may have died, or have been an earlier release. */
  async takeOver(): Promise<void> {
    const { journal } = this.#options;
    const { wakes } = journal.snapshot.state;
    if (!wakes.some(({ queryId, status }) => queryId === "" || status.is === "running")) return;
    const queryIds = new Map<string, string>();
    for (const { key, members } of wakes.filter(({ queryId }) => queryId === "")) {
      const [entry] = await journal.read(members[0]?.slice(0, 1) ?? []);
      if (entry) queryIds.set(key, decodeRecord(entry.text, "value").data.event.payload.source.queryId);
    }
    if (queryIds.size > 0) {
      await this.write([], (state) => {
        state.wakes = state.wakes.map((wake) => ({ ...wake, queryId: queryIds.get(wake.key) ?? wake.queryId }));
      });
    }
    // When those calls began is not known, so the budget takes the latest time that it can have been.
    const lost = {
      startedAt: this.moment().now,
      result: { is: "interrupted" },
      completions: [],
      requests: [],
    } as const;
    const ends = journal.snapshot.state.wakes
      .filter(({ status }) => status.is === "running")
      .map(({ key, queryId, reserved }) => ({ ...lost, key, queryId, reserved, used: reserved ?? nothing }));
    while (ends.length > 0) ends.splice(0, await this.#storeEnds(ends));
  }

  /** After the store has lost entries, takes them out of the wakes that still name them. */
  async dropLostMembers(isKept: (id: number, queryId: string) => boolean): Promise<void> {
    const { journal, context } = this.#options;
    const hasLost = ({ members, queryId }: StoredWake): boolean => !members.flat().every((id) => isKept(id, queryId));
    if (!journal.snapshot.state.wakes.some(hasLost)) return;
    context.log.error({ reason: "wake_member_missing" }, "A stored wake names changes that the journal lacks.");
    const keptOf = ({ members, queryId }: StoredWake): number[][] =>
      members.map((ids) => ids.filter((id) => isKept(id, queryId))).filter(({ length }) => length > 0);
    await this.write([], (state) => {
      state.wakes = state.wakes
        .map((wake) => ({ ...wake, members: keptOf(wake) }))
        .filter(({ members }) => members.length > 0);
    });
  }

  async followClock(): Promise<void> {
    if (wasClockSetBack(this.#options.journal.snapshot.state, this.moment().now)) await this.write([], () => {});
  }

  /** Stores the results of as many of the first calls as fit in one write, and resolves with how many those are. */
  async storeResults(calls: readonly Required<Call>[]): Promise<number> {
    const [moment, ends] = [this.moment(), [] as CallEnd[]];
    for (const call of calls) {
      const { wake, startedMs, end, requests, staleMembers } = call;
      const isSuccess = end.result.is === "finished";
      ends.push({
        ...end,
        key: wake.stored.key,
        queryId: wake.stored.queryId,
        startedAt: wallTime(startedMs, moment),
        reserved: wake.reserved,
        completions: isSuccess ? completionsOf(call) : end.result.is === "aborted" ? staleMembers : [],
        requests: isSuccess ? await this.#options.records.waits.recordsFor(requests.texts) : [],
      });
    }
    return this.#storeEnds(ends);
  }

  async #storeEnds(all: readonly CallEnd[]): Promise<number> {
    const { records, journal } = this.#options;
    await records.catchUp();
    if (all.some(({ reserved }) => reserved?.group)) await this.followClock();
    const [ends, groups, terms] = [[] as CallEnd[], new Map<string, SpendRecord>(), this.#terms()];
    let appendWeight = 0;
    for (const end of all) {
      const { queryId, reserved, requests } = end;
      const group = reserved?.group;
      const before = group && (groups.get(group) ?? records.spends.spendOf(group));
      const after =
        group &&
        chargeGroup(
          followedRecord(before || { kind: "spend", queryId, group, spent: [], charges: [] }, journal.snapshot.state),
          end,
          terms,
        );
      const weight = [...requests, ...(after ? [encodeTypedRecord(after)] : [])].reduce(
        (sum, text) => sum + weightOf(text),
        0,
      );
      if (ends.length > 0 && appendWeight + weight > groupWeightMax) break;
      appendWeight += weight;
      ends.push(end);
      if (after) groups.set(after.group, after);
    }
    const texts = [...ends.flatMap(({ requests }) => requests), ...Array.from(groups.values(), encodeTypedRecord)];
    const replaced = [...groups.keys()].flatMap((group) => records.spends.finishing(group));
    await this.write(
      ends.flatMap(({ completions }) => completions),
      (state, stateTerms, append) => {
        const isFirstTime = ends.map((end) => endCall(state, end, stateTerms)).includes(true);
        if (isFirstTime) for (const text of texts) append(text);
      },
      { finished: replaced, appendWeight },
    );
    return ends.length;
  }

  #terms(): StateTerms {
    const { context, settings } = this.#options;
    const [{ clock, random }, { pacing, retry, spend }] = [context.backend, settings];
    return { now: clock.now(), pacing, retry, random, spendPeriodMs: periodOf(spend) };
  }

  /** Finishes changes and alters the state in one write, after their dead letters have been stored. */
  async write(
    given: readonly Completion[],
    change: (state: JournalState, terms: StateTerms, append: (text: string) => void) => void,
    records: RecordChanges = {},
  ): Promise<void> {
    const { lease, observer, fingerprints, onCompleted } = this.#options;
    const completions = await prepareCompletions(given, this.#options);
    const finished = completions.flatMap(({ changes, outcome: { fate } }) =>
      changes.map(({ id, bytes, replayId }) => ({ id, bytes, fate, replayId })),
    );
    if (finished.length > 0) await fingerprints.store();
    await lease.commit({
      finished: [...finished, ...(records.finished ?? [])],
      appendWeight: records.appendWeight,
      change: (state, append) => {
        const terms = this.#terms();
        followClock(state, terms.now);
        change(state, terms, append);
        pruneLanes(state, terms);
        forgetEndedReplays(state, terms.now);
      },
    });
    const moment = this.moment();
    for (const completion of completions) {
      observer.completed(completion, moment);
      onCompleted(completion);
    }
  }
}

function completionsOf({ wake: { stored, members, keyHashes, resume } }: Call): Completion[] {
  const outcome = resume ? { ...outcomes.handled, reason: `resumed_${resume.outcome}` } : outcomes.handled;
  return members.flatMap((merged, index): Completion[] => {
    const shared = { queryId: stored.queryId, keyHashes: keyHashes[index] };
    const handled = { ...shared, changes: [lastOf(merged)] as const, outcome };
    if (merged.length === 1) return [handled];
    return [{ ...shared, changes: merged.slice(0, -1) as unknown as MergedChange, outcome: outcomes.merged }, handled];
  });
}
