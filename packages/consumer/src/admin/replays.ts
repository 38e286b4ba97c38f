import { encodeJson } from "@drasi-agent-router/contracts";
import {
  AdminError,
  describeIssue,
  monotonicMs,
  randomToken,
  TimeSlice,
  type TypedKey,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { gapOf } from "../journal/gap.ts";
import {
  forgetEndedReplays,
  noFindings,
  putReplay,
  type ReplaySpan,
  replayOf,
  type StoredReplay,
  stopReplay,
} from "../journal/replays.ts";
import type { JournalState } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { type ReaderSources, type Recipient, ReplayReader } from "../run/replay-reader.ts";
import { SubscriptionError } from "../subscription-error.ts";
import { activeIntentOf } from "../subscriptions/refusals.ts";
import { defined } from "../subscriptions/subscription-options.ts";
import { previewOf, type Replay, type ReplayPreview, replayViewOf } from "./replay-view.ts";
import { type StatusSources, storedFacts } from "./status.ts";

/** Times are dates, or milliseconds since the Unix epoch. Both ends are included. */
export interface ReplayOptions {
  /** A query that the agent subscribes to, and that keeps a history. */
  readonly queryId: string;
  /** The default is the start of the history. */
  readonly since?: Date | number | undefined;
  /** The default, and the latest that it can be, is now. */
  readonly until?: Date | number | undefined;
  /** A CEL expression over `op`, `before` and `after`. A change must pass the subscription's own filters too. */
  readonly where?: string | undefined;
  /** Only changes whose row has these values, before or after. 101 and "101" are the same. */
  readonly key?: TypedKey | undefined;
  /** A gap's `id`, in place of the four above: only the changes that it lacks. */
  readonly gap?: number | undefined;
  /** Counts the changes, and sends none. */
  readonly dryRun?: boolean | undefined;
}

export interface ReplaySources
  extends ReaderSources,
    Pick<StatusSources, "settings" | "journal" | "intents" | "policies"> {
  /** A replay has been stored or cancelled. */
  readonly onNews: () => void;
}

const time = z
  .union([z.date().transform(Number), z.number()], "must be a Date, or milliseconds since the Unix epoch")
  .pipe(z.number().min(0).max(8.64e15))
  .optional();
const cell = z
  .union([z.string(), z.number(), z.bigint(), z.boolean()])
  .refine((value) => !Number.isInteger(value) || Number.isSafeInteger(value), "has lost digits: give it as text")
  .transform((value) => (typeof value === "string" ? value : encodeJson(value)));
const optionsSchema = z
  .strictObject({
    queryId: z.string().min(1),
    since: time,
    until: time,
    where: z.string().max(limits.whereLengthMax).optional(),
    key: z
      .record(z.string(), cell)
      .refine((key) => Object.keys(key).length > 0, "must name a column")
      .refine(
        (key) => JSON.stringify(key).length <= limits.replayKeyLengthMax,
        `is over ${limits.replayKeyLengthMax} characters as JSON`,
      )
      .optional(),
    gap: z.int().min(1).optional(),
    dryRun: z.boolean().default(false),
  })
  .refine(({ gap, since, until, where, key }) => gap === undefined || (since ?? until ?? where ?? key) === undefined, {
    path: ["gap"],
    message: "cannot be given with since, until, where or key",
  });

/** Starts, lists and cancels replays, in any replica. */
export class Replays {
  readonly #sources: ReplaySources;

  constructor(sources: ReplaySources) {
    this.#sources = sources;
  }

  /** Resolves once the replay is stored, or the dry run has counted. */
  async request(given: unknown): Promise<Replay | ReplayPreview> {
    const { intents, policies } = this.#sources;
    const { data: options, error } = optionsSchema.safeParse(given);
    if (error) throw refusal(describeIssue(error, "options"));
    const fresh = await intents.fresh();
    const intent = activeIntentOf(fresh, options.queryId, "replay");
    const policy = (await policies.of(fresh)).get(intent.queryId);
    if (policy?.wakes === false) throw refusal("the subscription has wakes: false, so a replay would do nothing.");
    const span =
      options.gap === undefined ? this.#spanOf(options) : await this.#spanOfGap(options.gap, { intent, policy });
    return options.dryRun ? this.#count(span, { intent, policy }) : this.#start(span, intent.incarnation);
  }

  /** Oldest first. */
  async list(): Promise<Replay[]> {
    return this.#viewsOf((await this.#sources.journal.refresh()).state.replays);
  }

  /** Cancelling one that has ended changes nothing. */
  async cancel(id: unknown): Promise<Replay> {
    const { context, onNews } = this.#sources;
    if (typeof id !== "string") throw new AdminError("invalid_arguments", "Give a replay's ID.");
    const stored = await this.#change((state) => {
      if (!replayOf(state, id))
        throw new AdminError("not_found", "There is no such replay. It may have ended long ago.");
      stopReplay(state, id, { status: { is: "cancelled" }, now: context.backend.clock.now() });
      return replayOf(state, id) as StoredReplay;
    });
    onNews();
    return stored;
  }

  #spanOf({ queryId, since, until: given, where, key }: z.output<typeof optionsSchema>): ReplaySpan {
    // A replay that went on into the future could feed on the changes that its own wakes make.
    const until = Math.min(given ?? Number.POSITIVE_INFINITY, this.#sources.context.backend.clock.now());
    if (since !== undefined && since > until) throw refusal("since must not be after until, nor in the future.");
    return defined({ queryId, since: since ?? null, until, where, key });
  }

  async #spanOfGap(id: number, { intent: { queryId, incarnation } }: Recipient): Promise<ReplaySpan> {
    const stored = (await this.#sources.seen.refresh()).gaps.find((each) => each.id === id && each.queryId === queryId);
    if (!stored) {
      const kept = `The agent keeps its latest ${limits.listedGapsMax}; for an older one, give since and until.`;
      throw refusal(`the query has no such gap. ${kept}`);
    }
    const { since, until, missed } = gapOf(stored);
    const sequences = [stored.previous?.[0] ?? null, stored.next[0]] as const;
    return { queryId, since, until, gap: { id, missed, incarnation: stored.incarnation ?? incarnation, sequences } };
  }

  async #count(span: ReplaySpan, recipient: Recipient): Promise<ReplayPreview> {
    const { clock } = this.#sources.context.backend;
    const [reader, slice] = [new ReplayReader(this.#sources, span, "dry-run"), new TimeSlice(clock)];
    const endsAtMs = monotonicMs(clock) + limits.dryRunMsMax;
    let [cursor, findings] = [null as string | null | undefined, noFindings];
    while (cursor !== undefined && monotonicMs(clock) < endsAtMs) {
      for (const step of await reader.steps(cursor, findings, recipient)) ({ cursor, findings } = step);
      await slice.pauseIfOver();
    }
    return previewOf({ ...span, ...findings }, { isCountPartial: cursor !== undefined });
  }

  async #start(span: ReplaySpan, incarnation: string): Promise<Replay> {
    const { context, onNews } = this.#sources;
    const { clock, random } = context.backend;
    const id = `replay-${randomToken(random).slice(8)}`;
    // One read shows at once whether the router has the history, and how far back.
    const reader = new ReplayReader(this.#sources, span, id);
    const findings = reader.withLosses(noFindings, await reader.page(null, 1), true);
    const counts = { waiting: 0, waitingBytes: 0, handled: 0, deadLetters: 0 };
    const begun = { status: { is: "reading", cursor: null }, startedAt: clock.now(), endedAt: null } as const;
    const replay = await this.#change((state) => {
      const earlier = state.replays.find((each) => fillsTheSameGap(each, span));
      if (earlier) return earlier;
      if (state.replays.filter(({ endedAt }) => endedAt === null).length >= limits.replaysMax) {
        const message = `The agent has ${limits.replaysMax} replays running. Cancel one, or let it end.`;
        throw new SubscriptionError("unavailable", message);
      }
      forgetEndedReplays(state, clock.now());
      putReplay(state, { id, incarnation, ...span, ...findings, ...counts, ...begun }, clock.now());
      return replayOf(state, id) as StoredReplay;
    });
    if (replay.id === id && replay.isTruncated) {
      context.log.warn({ replayId: id, reason: "replay_truncated" }, "History lacks part of what a replay asked for.");
    }
    onNews();
    return replay;
  }

  async #change(change: (state: JournalState) => StoredReplay): Promise<Replay> {
    let changed: StoredReplay | undefined;
    await this.#sources.journal.appendWith([], (state) => void (changed = change(state)));
    return (await this.#viewsOf([changed as StoredReplay]))[0] as Replay;
  }

  async #viewsOf(replays: readonly StoredReplay[]): Promise<Replay[]> {
    if (replays.length === 0) return [];
    const intents = await this.#sources.intents.recent();
    const policies = await this.#sources.policies.of(intents);
    const facts = storedFacts(this.#sources.journal.snapshot.state, { intents, policies }, this.#sources);
    return replays.map((replay) =>
      replayViewOf(replay, { intent: intents.get(replay.queryId), policy: policies.get(replay.queryId), facts }),
    );
  }
}

/** `onGap` may be called twice for one gap, and must not have it filled twice. */
function fillsTheSameGap({ gap, status }: StoredReplay, span: ReplaySpan): boolean {
  return gap !== undefined && gap.id === span.gap?.id && (status.is === "reading" || status.is === "read");
}

function refusal(problem: string): SubscriptionError {
  return new SubscriptionError("invalid_arguments", `replay: ${problem}`);
}
