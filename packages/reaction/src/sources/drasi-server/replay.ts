import { tooLarge } from "../../intake/refusal.ts";
import { type ResultTaker, reportGap } from "../result-taker.ts";
import {
  firstPosition,
  isAtOrBefore,
  type Position,
  positionAfter,
  type ResultStamp,
  type StoredPosition,
} from "./position.ts";
import { repackQueryResult } from "./query-result.ts";
import { handOn } from "./result-intake.ts";

/** A server that replays does so at once. After this much silence, the replay is over or there is none. */
export const replayWaitMs = 2_000;

export interface ReplayReaderOptions {
  readonly queryId: string;
  readonly taker: ResultTaker;
  readonly position: Pick<StoredPosition, "current" | "moveTo">;
  /** By the server's clock. */
  readonly attachedAtMs: number;
  /** Results that were made before this stream opened have been handed on, and no more are expected. */
  onCaughtUp(): void;
}

/**
 * Takes the results of one open stream, one at a time. The stream may begin with a replay of the query's old results.
 * Those up to the position are skipped, and the rest fill the time for which no stream was open.
 */
export class ReplayReader {
  readonly #options: ReplayReaderOptions;
  #position: Position;
  /** Until the first new result. Whatever follows that is new too, whatever it is numbered. */
  #isSkipping = true;
  /**
   * `unproven`: nothing yet shows that the stream joins on to the position. A result or `replayWaitMs` ends it.
   * `joined`: the next result must follow the position.
   * `free`: any sequence may come next, since this is the first attach or a gap has just been reported.
   */
  #continuity: "unproven" | "joined" | "free";
  /** Results since the position that were too long or too damaged to give a sequence. Each may have had one. */
  #unreadable = 0n;
  #isCatchingUp = false;
  #cancelWait: () => void;

  constructor(options: ReplayReaderOptions) {
    const { position, attachedAtMs } = options;
    this.#options = options;
    this.#continuity = position.current ? "unproven" : "free";
    this.#position = position.current ?? firstPosition(attachedAtMs);
    position.moveTo(this.#position);
    this.#cancelWait = this.#waitForReplay();
  }

  /** `bytes` is missing for a result that was too long to hold. After an abort, a held result is left to a replay. */
  async take(bytes: Buffer | undefined, signal: AbortSignal): Promise<void> {
    const { queryId, taker } = this.#options;
    const result = bytes ? repackQueryResult(bytes, queryId) : { ...tooLarge, stamp: undefined };
    const { stamp } = result;
    this.#cancelWait();
    if (stamp && this.#isSkipping && isAtOrBefore(stamp, this.#position)) {
      this.#skip(stamp);
    } else {
      if (stamp) this.#admit(stamp);
      const outcome = await handOn(taker, { queryId, result, bytes }, signal);
      if (outcome.kind === "deferred") return;
      if (stamp) this.#moveTo(positionAfter(stamp, this.#position));
      else this.#unreadable++;
    }
    if (this.#continuity === "unproven" || this.#isCatchingUp) this.#cancelWait = this.#waitForReplay();
  }

  /** Call when the stream has shut. If it proved nothing, the next one decides whether there is a gap. */
  close(): void {
    this.#cancelWait();
    this.#endCatchUp();
  }

  #skip({ sequence }: ResultStamp): void {
    const position = this.#position;
    if (sequence < position.sequence) return;
    this.#continuity = "joined";
    this.#moveTo({ ...position, sequence });
  }

  /** The engine numbers a query's results one by one. */
  #admit({ sequence, timeMs }: ResultStamp): void {
    const last = this.#position.sequence;
    const follows = sequence > last && sequence <= last + 1n + this.#unreadable;
    const isCopy = !this.#isSkipping && sequence === last;
    if (this.#continuity !== "free" && !follows && !isCopy) this.#gap(`Sequence ${sequence} came after ${last}.`);
    this.#continuity = "joined";
    if (timeMs >= this.#options.attachedAtMs) this.#endCatchUp();
    else if (this.#isSkipping) this.#isCatchingUp = true;
    this.#isSkipping = false;
  }

  #moveTo(position: Position): void {
    this.#position = position;
    this.#unreadable = 0n;
    this.#options.position.moveTo(position);
  }

  #waitForReplay(): () => void {
    return this.#options.taker.clock.setTimer(replayWaitMs, () => {
      if (this.#continuity === "unproven") this.#gap("Drasi Server did not replay the time when no stream was open.");
      this.#endCatchUp();
    });
  }

  #gap(cause: string): void {
    this.#continuity = "free";
    reportGap(this.#options.taker, this.#options.queryId, cause);
  }

  #endCatchUp(): void {
    if (!this.#isCatchingUp) return;
    this.#isCatchingUp = false;
    this.#options.onCaughtUp();
  }
}
