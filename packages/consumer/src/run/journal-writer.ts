import { monotonicMs } from "@drasi-agent-router/runtime";
import type { Fingerprints } from "../journal/fingerprints.ts";
import type { JournalLease } from "../journal/journal.ts";
import { outcomes } from "../journal/outcomes.ts";
import { decodeRecord } from "../journal/record.ts";
import type { JournalState, StoredWake } from "../journal/state.ts";
import { type Completion, type Moment, wallTime } from "../schedule/lane.ts";
import type { Pacing, Retry } from "../schedule/options.ts";
import { lastOf, type MergedChange } from "../schedule/pending-change.ts";
import { endCall, followClock, pruneLanes, type StateTerms, wasClockSetBack } from "../schedule/state-changes.ts";
import { type CompleterSources, prepareCompletions } from "./completer.ts";
import type { Call } from "./running-wakes.ts";

export interface WriterOptions extends CompleterSources {
  readonly lease: JournalLease;
  readonly fingerprints: Fingerprints;
  readonly settings: { readonly pacing: Pacing; readonly retry: Retry };
  /** These changes have left the journal. */
  readonly onCompleted: (completion: Completion) => void;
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
    await this.write([], (state, terms) => {
      state.wakes = state.wakes.map((wake) => ({ ...wake, queryId: queryIds.get(wake.key) ?? wake.queryId }));
      // When those calls began is not known, so the budget takes the latest time that it can have been.
      for (const key of state.wakes.map((wake) => wake.key)) {
        endCall(state, { key, startedAt: terms.now, result: { is: "interrupted" } }, terms);
      }
    });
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

  /** Stores the results of calls that have ended. */
  storeResults(calls: readonly Required<Call>[]): Promise<void> {
    const completions = calls.filter(({ result }) => result.is === "finished").flatMap(completionsOf);
    return this.write(completions, (state, terms) => {
      const moment = this.moment();
      for (const { wake, startedMs, result } of calls) {
        endCall(state, { key: wake.stored.key, startedAt: wallTime(startedMs, moment), result }, terms);
      }
    });
  }

  /** Finishes changes and alters the state in one write, after their dead letters have been stored. */
  async write(given: readonly Completion[], change: (state: JournalState, terms: StateTerms) => void): Promise<void> {
    const { context, lease, settings, observer, fingerprints, onCompleted } = this.#options;
    const { clock, random } = context.backend;
    const completions = await prepareCompletions(given, this.#options);
    const finished = completions.flatMap(({ changes, outcome: { fate } }) =>
      changes.map(({ id, bytes }) => ({ id, bytes, fate })),
    );
    if (finished.length > 0) await fingerprints.store();
    await lease.commit(finished, (state) => {
      const terms = { now: clock.now(), pacing: settings.pacing, retry: settings.retry, random };
      followClock(state, terms.now);
      change(state, terms);
      pruneLanes(state, terms);
    });
    const moment = this.moment();
    for (const completion of completions) {
      observer.completed(completion, moment);
      onCompleted(completion);
    }
  }
}

function completionsOf({ wake: { stored, members, keyHashes } }: Call): Completion[] {
  return members.flatMap((merged, index): Completion[] => {
    const shared = { queryId: stored.queryId, keyHashes: keyHashes[index] };
    const handled = { ...shared, changes: [lastOf(merged)] as const, outcome: outcomes.handled };
    if (merged.length === 1) return [handled];
    return [{ ...shared, changes: merged.slice(0, -1) as unknown as MergedChange, outcome: outcomes.merged }, handled];
  });
}
