import {
  Alarm,
  backoffMs,
  describeError,
  groupWeightMax,
  type QueueBounds,
  sleep,
  TimeSlice,
  weightOf,
} from "@drasi-agent-router/runtime";
import type { Journal, JournalSnapshot } from "../journal/journal.ts";
import { putReplay, replayOf, type StoredReplay, stopReplay } from "../journal/replays.ts";
import { limits } from "../limits.ts";
import { hasExpired, standingOf } from "../subscriptions/intent.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import type { Policies } from "../subscriptions/policy.ts";
import { hasCode } from "../subscriptions/refusals.ts";
import { type ReaderSources, ReplayReader, type Step } from "./replay-reader.ts";
import { unlessStopped } from "./unless-stopped.ts";

export interface ReplayLoaderOptions extends ReaderSources {
  readonly settings: { readonly journal: QueueBounds };
  readonly journal: Journal;
  readonly intents: IntentStore;
  readonly policies: Policies;
  /** The journal has new changes, or a replay has been stopped. */
  readonly onNews: () => void;
}

/** Changes that fit one write, and the step at which they end. */
interface Lot {
  readonly texts: string[];
  readonly bytes: number;
  readonly last: Step;
}

/** Another replica has moved the replay on, or it has been stopped. */
class Overtaken extends Error {}

const retryBackoff = { initialMs: 500, maxMs: 30_000 };

/**
 * Puts each replay's changes in the journal, a few at a time as earlier ones finish. Each write appends some and moves
 * the stored cursor, on condition that no other has moved it. So any replica may go on after a crash, and each change
 * comes once.
 */
export class ReplayLoader {
  readonly #options: ReplayLoaderOptions;
  readonly #alarm: Alarm;
  /** The most that one replay may have in the journal. */
  readonly #share: QueueBounds;
  readonly #readers = new Map<string, ReplayReader>();

  constructor(options: ReplayLoaderOptions) {
    const { itemsMax, bytesMax } = options.settings.journal;
    this.#options = options;
    this.#alarm = new Alarm(options.context.backend.clock);
    this.#share = {
      itemsMax: Math.min(limits.replayWaitingMax, Math.ceil(itemsMax * limits.replayJournalShare)),
      bytesMax: bytesMax * limits.replayJournalShare,
    };
  }

  /** Call it whenever the journal has been read or written. It may show a new replay, or room for more changes. */
  noticeJournal(): void {
    if (this.#options.journal.snapshot.state.replays.some(({ endedAt }) => endedAt === null)) this.#alarm.ring();
  }

  /** Never rejects. While there is no replay, it reads nothing. */
  async run(stopping: AbortSignal): Promise<void> {
    const { context, journal, intents } = this.#options;
    const slice = new TimeSlice(context.backend.clock);
    const stopListening = intents.onChange(this.#alarm.ring);
    stopping.addEventListener("abort", this.#alarm.ring);
    for (let failures = 0; !stopping.aborted; ) {
      const running = journal.snapshot.state.replays.filter(({ endedAt }) => endedAt === null).map(({ id }) => id);
      for (const id of this.#readers.keys()) if (!running.includes(id)) this.#readers.delete(id);
      const results = [];
      for (const id of running) results.push(await this.#tryLoading(id, stopping));
      failures = results.includes("failed") ? failures + 1 : 0;
      if (results.includes("moved")) await slice.pauseIfOver();
      else if (failures === 0) await this.#alarm.wait(Number.POSITIVE_INFINITY);
      else await sleep(context.backend.clock, backoffMs(retryBackoff, failures, context.backend.random), stopping);
    }
    stopListening();
  }

  async #tryLoading(id: string, stopping: AbortSignal): Promise<"moved" | "idle" | "failed"> {
    try {
      return (await this.#load(id, stopping)) ? "moved" : "idle";
    } catch (error) {
      if (error instanceof Overtaken) return "idle";
      const fields = { replayId: id, error: describeError(error) };
      this.#options.context.log.warn(fields, "A replay cannot go on just now. Will try again.");
      return "failed";
    }
  }

  /** Loads at most one page, and resolves with whether it did. */
  async #load(id: string, stopping: AbortSignal): Promise<boolean> {
    const { journal, intents, policies, context } = this.#options;
    const { snapshot } = journal;
    const replay = replayOf(snapshot.state, id);
    if (replay?.endedAt !== null) return false;
    const { queryId, incarnation, status } = replay;
    let intent = (await intents.recent()).get(queryId);
    // Another replica may have subscribed, and begun the replay, since this one last read the intents.
    if (intent?.incarnation !== incarnation) intent = (await intents.fresh()).get(queryId);
    const hasEnded = standingOf(intent, incarnation, undefined) === "stale_incarnation";
    if (!intent || hasEnded || hasExpired(intent, context.backend.clock.now())) {
      return this.#fail(replay, "Its subscription has ended.");
    }
    // A store that loses part of the journal takes changes away without their being counted.
    if (snapshot.waiting === 0 && replay.waiting > 0) return this.#writeOff(replay);
    if (status.is !== "reading" || !this.#hasRoom(replay, snapshot)) return false;

    const reader = this.#readers.get(id) ?? new ReplayReader(this.#options, replay, id);
    this.#readers.set(id, reader);
    const recipient = { intent, policy: (await policies.of(new Map([[queryId, intent]]))).get(queryId) };
    let steps: Iterable<Step> | undefined;
    try {
      steps = await unlessStopped(reader.steps(status.cursor, replay, recipient), stopping);
    } catch (error) {
      if (hasCode(error, "no_history", "invalid_arguments")) return this.#fail(replay, error.message);
      throw error;
    }
    let cursor = status.cursor;
    for (const lot of lotsOf(steps ?? [], this.#roomOf(replay))) {
      await this.#append(id, cursor, lot);
      cursor = lot.last.cursor ?? null;
    }
    return true;
  }

  /** It waits until half of its share has finished, so that it loads whole pages, and while the journal is half full. */
  #hasRoom({ waiting, waitingBytes }: StoredReplay, { entries, bytes }: JournalSnapshot): boolean {
    const [share, whole] = [this.#share, this.#options.settings.journal];
    const isShareLow = waiting <= share.itemsMax / 2 && waitingBytes <= share.bytesMax / 2;
    return isShareLow && entries < whole.itemsMax / 2 && bytes < whole.bytesMax / 2;
  }

  #roomOf({ waiting, waitingBytes }: StoredReplay): QueueBounds {
    return { itemsMax: this.#share.itemsMax - waiting, bytesMax: this.#share.bytesMax - waitingBytes };
  }

  async #append(id: string, from: string | null, { texts, bytes, last: { cursor, findings } }: Lot): Promise<void> {
    const { journal, context, onNews } = this.#options;
    const status = cursor === undefined ? ({ is: "read" } as const) : ({ is: "reading", cursor } as const);
    let wasTruncated = false;
    await journal.appendWith(texts, (state) => {
      const stored = replayOf(state, id);
      if (stored?.status.is !== "reading" || stored.status.cursor !== from) throw new Overtaken();
      wasTruncated = stored.isTruncated;
      const held = { waiting: stored.waiting + texts.length, waitingBytes: stored.waitingBytes + bytes };
      putReplay(state, { ...stored, ...findings, ...held, status }, context.backend.clock.now());
    });
    if (findings.isTruncated && !wasTruncated) {
      context.log.warn({ replayId: id, reason: "replay_truncated" }, "History lacks part of what a replay asked for.");
    }
    onNews();
  }

  async #fail({ id, queryId }: StoredReplay, detail: string): Promise<false> {
    const { journal, context, onNews } = this.#options;
    const status = { is: "failed", detail } as const;
    await journal.appendWith([], (state) => stopReplay(state, id, { status, now: context.backend.clock.now() }));
    context.log.error({ replayId: id, queryId, reason: "replay_failed", detail }, "Gave up a replay.");
    onNews();
    return false;
  }

  async #writeOff({ id, count }: StoredReplay): Promise<true> {
    const { journal, context } = this.#options;
    await journal.appendWith([], (state) => {
      const stored = replayOf(state, id);
      if (stored?.count !== count) throw new Overtaken();
      putReplay(state, { ...stored, waiting: 0, waitingBytes: 0, isTruncated: true }, context.backend.clock.now());
    });
    return true;
  }
}

/** Takes steps until they end or the room is used. The change that uses it up is the last. */
function* lotsOf(steps: Iterable<Step>, room: QueueBounds): Generator<Lot> {
  let [texts, bytes, weight] = [[] as string[], 0, 0];
  let [itemsLeft, bytesLeft] = [room.itemsMax, room.bytesMax];
  let last: Step | undefined;
  for (const step of steps) {
    if (step.text !== undefined) {
      if (itemsLeft <= 0 || bytesLeft <= 0) break;
      const [added, size] = [weightOf(step.text), Buffer.byteLength(step.text)];
      if (last && texts.length > 0 && weight + added > groupWeightMax) {
        yield { texts, bytes, last };
        [texts, bytes, weight] = [[], 0, 0];
      }
      texts.push(step.text);
      [bytes, weight, itemsLeft, bytesLeft] = [bytes + size, weight + added, itemsLeft - 1, bytesLeft - size];
    }
    last = step;
  }
  if (last) yield { texts, bytes, last };
}
