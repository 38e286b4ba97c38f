import {
  Alarm,
  backoffMs,
  CodedError,
  describeError,
  groupWeightMax,
  type QueueBounds,
  randomToken,
  weightOf,
} from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Journal } from "../journal/journal.ts";
import { encodeCurrentRow } from "../journal/record.ts";
import { isLoading, latestLoadOf, loadOf, putLoad } from "../journal/row-loads.ts";
import type { JournalState, LoadedRange, RowLoad } from "../journal/state.ts";
import { limits } from "../limits.ts";
import { SubscriptionError } from "../subscription-error.ts";
import type { Intent } from "../subscriptions/intent.ts";
import type { IntentStore } from "../subscriptions/intent-store.ts";
import type { Policies } from "../subscriptions/policy.ts";
import { activeIntentOf, hasCode } from "../subscriptions/refusals.ts";
import { RouterRows, type RowsPage } from "../subscriptions/router-rows.ts";
import { unlessStopped } from "./unless-stopped.ts";

export interface RowLoaderOptions {
  readonly context: AgentContext;
  readonly settings: { readonly journal: QueueBounds };
  readonly journal: Journal;
  readonly intents: IntentStore;
  readonly policies: Policies;
  readonly onAppended: () => void;
}

/** Another replica has moved the load on, and is left to finish it. */
class Overtaken extends Error {}

const retryBackoff = { initialMs: 500, maxMs: limits.rowLoadPollMs };

/**
 * Puts a query's current rows in the journal. Each write appends rows and moves the stored position, on condition that
 * no other has moved it. So any replica may go on from there after a crash, and each row comes once.
 */
export class RowLoader {
  readonly #options: RowLoaderOptions;
  readonly #alarm: Alarm;

  constructor(options: RowLoaderOptions) {
    this.#options = options;
    this.#alarm = new Alarm(options.context.backend.clock);
  }

  /** Resolves once the request is stored. */
  async resync(queryId: string): Promise<void> {
    const { intents, journal, policies, context, settings } = this.#options;
    const intent = activeIntentOf(await intents.fresh(), queryId, "resync");
    if (!policies.keyOf(queryId) || !intent.operations.includes("i")) {
      throw new SubscriptionError(
        "invalid_arguments",
        'resync gives inserts, so the subscription needs a key, and "i" in its operations.',
      );
    }
    await new RouterRows(context).expectRows(queryId);
    const { entries, bytes } = await journal.refresh();
    if (entries > settings.journal.itemsMax / 2 || bytes > settings.journal.bytesMax / 2) {
      throw new SubscriptionError("unavailable", "The journal is over half full. Let it drain before a resync.");
    }
    const fresh = this.#newLoad(intent, "resync");
    await journal.appendWith([], (state) => {
      const earlier = loadOf(state, intent);
      if (isLoading(state, intent))
        throw new SubscriptionError("pending", "The query's rows are being loaded already.");
      putLoad(state, {
        ...fresh,
        ...(earlier && earlier.key.join() === fresh.key.join() && { ranges: earlier.ranges }),
      });
    });
    this.#alarm.ring();
  }

  /** Never rejects. While nothing is owed, it reads nothing. */
  async run(stopping: AbortSignal): Promise<void> {
    const { context, intents, journal } = this.#options;
    const stopListening = intents.onChange(this.#alarm.ring);
    stopping.addEventListener("abort", this.#alarm.ring);
    for (let failures = 0; !stopping.aborted; ) {
      const owed = [...intents.latest.values()].filter((intent) => isLoading(journal.snapshot.state, intent));
      let hasFailed = false;
      for (const { queryId } of owed) hasFailed = !(await this.#tryLoading(queryId, stopping)) || hasFailed;
      failures = hasFailed ? failures + 1 : 0;
      await this.#alarm.wait(
        hasFailed ? backoffMs(retryBackoff, failures, context.backend.random) : limits.rowLoadPollMs,
      );
    }
    stopListening();
  }

  /** Resolves with false if it is worth trying again soon. */
  async #tryLoading(queryId: string, stopping: AbortSignal): Promise<boolean> {
    const { context, journal } = this.#options;
    try {
      await journal.refresh();
      const rows = new RouterRows(context);
      while (!stopping.aborted && (await this.#loadPage(queryId, rows, stopping)));
      return true;
    } catch (error) {
      if (error instanceof Overtaken) return true;
      const fields = { queryId, reason: "loading_rows", error: describeError(error) };
      context.log.warn(
        fields,
        "Cannot load current rows, and the subscription's changes wait for them. Will try again.",
      );
      return false;
    }
  }

  /** Resolves with whether there may be more. */
  async #loadPage(queryId: string, rows: RouterRows, stopping: AbortSignal): Promise<boolean> {
    const { intents, journal, context } = this.#options;
    const { state } = journal.snapshot;
    let stored = latestLoadOf(state, queryId);
    let intent = (await intents.recent()).get(queryId);
    // Only an intent that was read after the stored load is sure to be the newer of the two.
    if (stored && stored.incarnation !== intent?.incarnation) intent = (await intents.fresh()).get(queryId);
    if (intent?.status !== "active" || !isLoading(state, intent)) return false;
    const load = loadOf(state, intent) ?? this.#newLoad(intent, "first");
    const asking = rows.page({ queryId, key: load.key, after: load.after ?? undefined });
    const page = await unlessStopped(asking, stopping).catch((error: unknown): RowsPage => {
      // A subscription must not start without its rows, but one that is running need not stop for good.
      if (load.kind === "first" || !hasCode(error, "no_rows", "invalid_arguments")) throw error;
      context.log.error({ queryId, error: error.message }, "Gave up a resync.");
      return { sequence: null, at: 0, rows: [], isLast: true };
    });
    if (!page) return false;
    for (const { texts, next } of writesOf(page, load, context.routerId)) {
      const expected = stored;
      await journal.appendWith(texts, (current) => moveOn(current, { expected, next }));
      stored = next;
      this.#options.onAppended();
    }
    return !page.isLast;
  }

  #newLoad({ queryId, incarnation }: Intent, kind: RowLoad["kind"]): RowLoad {
    const { policies, context } = this.#options;
    const key = policies.keyOf(queryId);
    if (!key) throw new CodedError("code_missing", "This process has no key for the subscription.");
    const token = randomToken(context.backend.random);
    return { queryId, incarnation, key, kind, token, after: null, count: 0, isDone: false, ranges: [] };
  }
}

/** Compares loads of any incarnation, so that a late write for an ended subscription cannot replace its successor's. */
function moveOn(state: JournalState, move: { expected: RowLoad | undefined; next: RowLoad }): void {
  const placeOf = (load: RowLoad | undefined): string => JSON.stringify([load?.token, load?.count, load?.isDone]);
  if (placeOf(latestLoadOf(state, move.next.queryId)) !== placeOf(move.expected)) throw new Overtaken();
  putLoad(state, move.next);
}

/** A page's rows in lots that each fit one write, with the load as it stands after each. */
function* writesOf(page: RowsPage, first: RowLoad, routerId: string): Generator<{ texts: string[]; next: RowLoad }> {
  const { queryId, incarnation, token, kind } = first;
  const shared = { routerId, incarnation, queryId, sequence: page.sequence ?? 0, at: page.at };
  let [load, texts, weight, after] = [first, [] as string[], 0, first.after];
  const lot = (isDone: boolean): { texts: string[]; next: RowLoad } => {
    const ranges =
      kind === "first"
        ? withRange(load.ranges, [isDone ? null : after, `${page.sequence ?? -1}`, page.at])
        : load.ranges;
    load = { ...load, after, count: load.count + texts.length, isDone, ranges };
    return { texts, next: load };
  };
  for (const { position, json } of page.rows) {
    const row = { ...shared, position: load.count + texts.length, name: `${token} ${position}`, json };
    const text = encodeCurrentRow(row, "i", kind);
    const added = weightOf(text);
    if (texts.length > 0 && weight + added > groupWeightMax) {
      yield lot(false);
      [texts, weight] = [[], 0];
    }
    texts.push(text);
    [weight, after] = [weight + added, position];
  }
  if (texts.length > 0 || page.isLast) yield lot(page.isLast);
}

/** Pages of one sequence make one range. */
function withRange(ranges: readonly LoadedRange[], range: LoadedRange): LoadedRange[] {
  return [...(ranges.at(-1)?.[1] === range[1] ? ranges.slice(0, -1) : ranges), range];
}
