import { decodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import type { Change } from "../change.ts";
import type { Position } from "../connection/notification.ts";
import type { Read } from "../connection/session.ts";
import { afterDoubt, afterRead, type Doubt, doubtMsOf, type Freshness } from "./freshness.ts";
import { type HeldRow, hold, holdChange, type RowChange, RowSet } from "./row-set.ts";

/** A read that lags more changes than this is made again. */
const recentChangesMax = 10_000;

type Cache =
  | { readonly status: "unread" } // Left by the first read.
  | { readonly status: "read"; readonly rows: RowSet; readonly sequence: bigint | undefined };

/** Where the notifications have got to. */
type Stream =
  | { readonly status: "unplaced" } // Left by a notification that has a position.
  | { readonly status: "following"; readonly position: Position } // Left by a gap, or a notification with none.
  | { readonly status: "broken"; readonly sequence: bigint }; // Left by the next notification.

/** Whether handlers have had every change. While they have not, what reads show is news to them. */
type Handlers =
  | { readonly status: "told" } // Left by a gap, or a templated change that was dropped.
  | { readonly status: "missed"; readonly sinceMs: number }; // Left by a read a whole lag later that is not too old.

/**
 * One query's rows, from reads and untemplated notifications. A read's sequence places it among the recent changes,
 * and those after it are applied again. Whatever makes that placing unsure raises a doubt. There is no I/O here.
 */
export class LiveResult {
  readonly #queryId: string;
  readonly #columns: readonly string[];
  readonly #readLagMs: number;
  #cache: Cache = { status: "unread" };
  #freshness: Freshness = { status: "new" };
  #stream: Stream = { status: "unplaced" };
  #handlers: Handlers = { status: "told" };
  /** Since the last gap, with none left out, and with sequences that never fall. */
  #recent: { readonly sequence: bigint; readonly change: RowChange }[] = [];
  /** By key, rows that handlers may have a wrong idea of although the cache is right. */
  readonly #untold = new Map<string, { readonly row: HeldRow; readonly existed: boolean }>();
  /** Changes that a read already held, and that take handlers back in time until the last of them has come. */
  #retold: RowChange[] = [];

  constructor(options: { queryId: string; columns: readonly string[]; readLagMs: number }) {
    this.#queryId = options.queryId;
    this.#columns = options.columns;
    this.#readLagMs = options.readLagMs;
  }

  /** Changes are known to be missing from the rows. */
  get isBehind(): boolean {
    return this.#freshness.status !== "confirmed" && this.#freshness.status !== "doubted";
  }

  /** From when a read would settle the doubt, if there is one. */
  get confirmAtMs(): number | undefined {
    const doubtMs = doubtMsOf(this.#freshness);
    return doubtMs === undefined ? undefined : doubtMs + this.#readLagMs;
  }

  rows(): JsonValue[] | undefined {
    return this.#cache.status === "read" ? this.#cache.rows.rows() : undefined;
  }

  follows({ stream, index }: Position): boolean {
    if (this.#stream.status !== "following") return true;
    const { position } = this.#stream;
    return position.stream === stream && position.index + 1 === index;
  }

  gap(nowMs: number): void {
    this.#doubt("behind", nowMs);
    if (this.#cache.status === "read") this.#handlers = { status: "missed", sinceMs: nowMs };
    const stream = this.#stream;
    if (stream.status === "following") this.#stream = { status: "broken", sequence: stream.position.sequence };
    this.#recent = [];
    this.#giveUpRetold();
  }

  /** The handlers never got this change. */
  dropped(change: Change, nowMs: number): void {
    if (!change.templated) return this.#markUntold(holdChange(change, this.#columns));
    this.#doubt("doubted", nowMs);
    this.#handlers = { status: "missed", sinceMs: nowMs };
  }

  notified(change: Change, position: Position | undefined, nowMs: number): void {
    const previous = this.#stream.status === "following" ? this.#stream.position : undefined;
    const heard = this.#heardSequence();
    this.#stream = position ? { status: "following", position } : { status: "unplaced" };
    if (change.templated || !position) {
      this.#recent = [];
      return this.#doubt("unapplied", nowMs);
    }
    const { sequence } = position;
    if (heard !== undefined && (sequence < heard || (sequence === heard && previous?.last))) {
      // The sequence was reused or began again, so it no longer says which of two changes is older.
      this.#recent = [];
      this.#doubt("doubted", nowMs);
    }
    // Nothing shows what came just before the first change: one may have been lost, or have had the same sequence.
    if (!previous) this.#doubt("doubted", nowMs);
    const rowChange = holdChange(change, this.#columns);
    if (this.#recent.push({ sequence, change: rowChange }) > recentChangesMax)
      this.#recent.splice(0, recentChangesMax / 2);

    const cache = this.#cache;
    if (cache.status === "unread") return this.#doubt("doubted", nowMs);
    if (cache.sequence === undefined || sequence > cache.sequence) {
      const fits = this.#apply(cache.rows, rowChange);
      if (!fits || cache.sequence === undefined) this.#doubt("doubted", nowMs);
      return;
    }
    // The read seems to hold this change already. That is sure only if the sequences lead up to it one by one.
    const step = previous && sequence - previous.sequence;
    if (step !== 0n && step !== 1n) this.#doubt("doubted", nowMs);
    const isInStep = sequence === cache.sequence && position.last && this.#freshness.status === "confirmed";
    if (isInStep) this.#retold = [];
    else this.#retold.push(rowChange);
  }

  /** Gives the changes that handlers have missed, or "lagging" if the read is too old to use. */
  adopt({ rows, sequence }: Read, startedMs: number): Change[] | "lagging" {
    const [cache, handlers, heard] = [this.#cache, this.#handlers, this.#heardSequence()];
    const hasDoubt = this.confirmAtMs !== undefined;
    const isConfirming = startedMs >= (this.confirmAtMs ?? startedMs);
    const floor = this.#recent[0]?.sequence ?? heard;
    const isOlder = sequence !== undefined && floor !== undefined && sequence < floor;
    // With no change since the gap to go by, a read that stays older may be of a sequence that began again.
    if (isOlder && cache.status === "read" && (this.#recent.length > 0 || !isConfirming)) return "lagging";

    const target = new RowSet(rows.map((row) => hold(row, this.#columns)));
    const later = this.#recent.filter((each) => sequence !== undefined && each.sequence > sequence);
    const fits = later.map(({ change }) => target.apply(change)).every(Boolean);
    // Otherwise a difference may just be a change that was notified and could not be placed.
    const isPlaced = this.#freshness.status !== "unapplied" && (sequence !== undefined || this.#recent.length === 0);
    const isNews = isPlaced || handlers.status === "missed" || !hasDoubt;
    const canCompare = cache.status === "read" && this.#columns.length > 0;
    const differences = isNews && canCompare ? [...cache.rows.changesTo(target)] : [];
    if (isConfirming && hasDoubt) this.#giveUpRetold();
    const changes = [...differences, ...this.#restated(target, differences)];

    const holdsLatest = sequence !== undefined && sequence === heard;
    this.#cache = { status: "read", rows: target, sequence };
    this.#freshness = afterRead(this.#freshness, { startedMs, isConfirming, isOlder, holdsLatest, fits });
    if (handlers.status === "missed" && !isOlder && startedMs >= handlers.sinceMs + this.#readLagMs) {
      this.#handlers = { status: "told" };
    }
    return changes.map((change) => this.#reconstructed(change));
  }

  #doubt(doubt: Doubt, nowMs: number): void {
    this.#freshness = afterDoubt(this.#freshness, doubt, nowMs);
  }

  /** Of the latest notification, even if a gap has followed it. */
  #heardSequence(): bigint | undefined {
    const stream = this.#stream;
    if (stream.status === "unplaced") return undefined;
    return stream.status === "following" ? stream.position.sequence : stream.sequence;
  }

  /** Gives false if the row to take out was not there. */
  #apply(rows: RowSet, change: RowChange): boolean {
    const fits = rows.apply(change);
    // Handlers take a deletion to end its key, though a missed change may have left another row under it.
    const { before, after } = change;
    if (before && before.key !== after?.key && before.key !== before.identity && rows.withKey(before.key))
      this.#markUntold({ before });
    return fits;
  }

  #giveUpRetold(): void {
    for (const change of this.#retold.splice(0)) this.#markUntold(change);
  }

  #markUntold({ before, after }: RowChange): void {
    if (this.#columns.length === 0) return;
    for (const row of [before, after])
      if (row && !this.#untold.has(row.key)) this.#untold.set(row.key, { row, existed: row === before });
  }

  /** The present state of each untold key that the differences do not already give. */
  #restated(target: RowSet, differences: readonly RowChange[]): RowChange[] {
    for (const { before, after } of differences) this.#untold.delete((before ?? after)?.key ?? "");
    const restated = [...this.#untold].map(([key, { row, existed }]) => {
      const after = target.withKey(key);
      return { before: existed || !after ? row : undefined, after };
    });
    this.#untold.clear();
    return restated;
  }

  #reconstructed({ before, after }: RowChange): Change {
    const [old, now] = [before ? decodeJson(before.text) : null, after ? decodeJson(after.text) : null];
    const common = { queryId: this.#queryId, reconstructed: true, templated: false };
    if (before && after) return { ...common, operation: "updated", data: { before: old, after: now } };
    return after ? { ...common, operation: "added", data: now } : { ...common, operation: "deleted", data: old };
  }
}
