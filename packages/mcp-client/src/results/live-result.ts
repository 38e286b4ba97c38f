import { decodeJson, type JsonValue } from "@drasi-agent-router/contracts";
import type { Change } from "../change.ts";
import type { Position } from "../connection/notification.ts";
import type { Read } from "../connection/session.ts";
import { type HeldRow, hold, holdChange, type RowChange, RowSet } from "./row-set.ts";

/** A read that lags more changes than this is made again. */
const recentChangesMax = 10_000;

/**
 * One query's rows, from reads and untemplated notifications. A read's sequence places it among the recent changes,
 * and those after it are applied again. Whatever makes that placing unsure raises a doubt. There is no I/O here.
 */
export class LiveResult {
  readonly #queryId: string;
  readonly #columns: readonly string[];
  readonly #readLagMs: number;
  #rows: RowSet | undefined;
  #isBehind = true;
  /** The latest cause to doubt the rows. A read that begins a whole lag later settles it. */
  #doubtMs: number | undefined;
  /** When handlers last missed changes. Until a read is a whole lag later, what reads show is news to them. */
  #gapMs: number | undefined;
  /** Since the last gap, with none left out, and with sequences that never fall. */
  #recent: { readonly sequence: bigint; readonly change: RowChange }[] = [];
  /** Of the latest notification. A gap clears the first, and leaves the second. */
  #position: Position | undefined;
  #heardSequence: bigint | undefined;
  #readSequence: bigint | undefined;
  /** A notification came that the rows could not take, and no read is known to reflect it. */
  #hasUnapplied = false;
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
    return this.#isBehind || this.#hasUnapplied;
  }

  /** From when a read would settle the doubt, if there is one. */
  get confirmAtMs(): number | undefined {
    return this.#doubtMs === undefined ? undefined : this.#doubtMs + this.#readLagMs;
  }

  rows(): JsonValue[] | undefined {
    return this.#rows?.rows();
  }

  follows({ stream, index }: Position): boolean {
    return !this.#position || (this.#position.stream === stream && this.#position.index + 1 === index);
  }

  gap(nowMs: number): void {
    this.#isBehind = true;
    this.#doubtMs = nowMs;
    if (this.#rows) this.#gapMs = nowMs;
    this.#recent = [];
    this.#position = undefined;
    this.#giveUpRetold();
  }

  /** The handlers never got this change. */
  dropped(change: Change, nowMs: number): void {
    if (!change.templated) this.#markUntold(holdChange(change, this.#columns));
    else this.#doubtMs = this.#gapMs = nowMs;
  }

  notified(change: Change, position: Position | undefined, nowMs: number): void {
    const previous = this.#position;
    const heard = this.#heardSequence;
    this.#position = position;
    this.#heardSequence = position?.sequence;
    if (change.templated || !position) {
      this.#hasUnapplied = true;
      this.#recent = [];
      this.#doubtMs = nowMs;
      return;
    }
    const { sequence } = position;
    if (heard !== undefined && (sequence < heard || (sequence === heard && previous?.last))) {
      // The sequence was reused or began again, so it no longer says which of two changes is older.
      this.#recent = [];
      this.#doubtMs = nowMs;
    }
    // Nothing shows what came just before the first change: one may have been lost, or have had the same sequence.
    if (!previous) this.#doubtMs = nowMs;
    const rowChange = holdChange(change, this.#columns);
    if (this.#recent.push({ sequence, change: rowChange }) > recentChangesMax)
      this.#recent.splice(0, recentChangesMax / 2);
    if (this.#readSequence === undefined || sequence > this.#readSequence) {
      const fits = this.#rows?.apply(rowChange);
      // Handlers take a deletion to end its key, though a missed change may have left another row under it.
      const { before, after } = rowChange;
      if (before && before.key !== after?.key && before.key !== before.identity && this.#rows?.withKey(before.key))
        this.#markUntold({ before });
      if (!fits || this.#readSequence === undefined) this.#doubtMs = nowMs;
      return;
    }
    // The read seems to hold this change already. That is sure only if the sequences lead up to it one by one.
    const step = previous && sequence - previous.sequence;
    if (step !== 0n && step !== 1n) this.#doubtMs = nowMs;
    const isInStep = sequence === this.#readSequence && position.last && this.#doubtMs === undefined;
    if (isInStep) this.#retold = [];
    else this.#retold.push(rowChange);
  }

  /** Gives the changes that handlers have missed, or "lagging" if the read is too old to use. */
  adopt({ rows, sequence }: Read, startedMs: number): Change[] | "lagging" {
    const isConfirming = startedMs >= (this.confirmAtMs ?? startedMs);
    const floor = this.#recent[0]?.sequence ?? this.#heardSequence;
    const isOlder = sequence !== undefined && floor !== undefined && sequence < floor;
    // With no change since the gap to go by, a read that stays older may be of a sequence that began again.
    if (isOlder && this.#rows && (this.#recent.length > 0 || !isConfirming)) return "lagging";

    const target = new RowSet(rows.map((row) => hold(row, this.#columns)));
    const later = this.#recent.filter((each) => sequence !== undefined && each.sequence > sequence);
    const fits = later.map(({ change }) => target.apply(change)).every(Boolean);
    // Otherwise a difference may just be a change that was notified and could not be placed.
    const isPlaced = !this.#hasUnapplied && (sequence !== undefined || this.#recent.length === 0);
    const isNews = isPlaced || this.#gapMs !== undefined || this.#doubtMs === undefined;
    const differences = isNews && this.#columns.length > 0 ? [...(this.#rows?.changesTo(target) ?? [])] : [];
    if (isConfirming && this.#doubtMs !== undefined) this.#giveUpRetold();
    const changes = [...differences, ...this.#restated(target, differences)];

    this.#rows = target;
    this.#readSequence = sequence;
    this.#isBehind = isOlder && !isConfirming;
    const holdsLatest = sequence !== undefined && sequence === this.#heardSequence;
    if (holdsLatest || isConfirming) this.#hasUnapplied = false;
    if (isOlder || !fits) this.#doubtMs ??= startedMs;
    else if (isConfirming) this.#doubtMs = undefined;
    if (!isOlder && startedMs >= (this.#gapMs ?? 0) + this.#readLagMs) this.#gapMs = undefined;
    return changes.map((change) => this.#reconstructed(change));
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
