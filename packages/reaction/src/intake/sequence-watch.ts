import { crc32 } from "node:zlib";
import type { ChangeEvent } from "./packed-event.ts";

/** A sequence's last three digits choose its slot, so each takes the place of the one 1,000 before it. */
const slotDigits = 3;
const sequencesKept = 10 ** slotDigits;

interface History {
  readonly sequences: string[];
  readonly checksums: Uint32Array;
  highest: number;
  latestSourceMs: number;
}

/** Tells a sequence that Drasi has reused from an event that the broker has sent again. It serves a warning only. */
export class SequenceWatch {
  readonly #histories = new Map<string, History>();

  /** Notes the event, and gives whether its sequence has been another event's. */
  isReuse({ queryId, sequence, sourceTimeMs, content }: ChangeEvent): boolean {
    const history = this.#histories.get(queryId) ?? this.#begin(queryId);
    const slot = Number(sequence.slice(-slotDigits));
    const checksum = crc32(content);
    const [count, sourceMs] = [Number(sequence), Number(sourceTimeMs)];
    // Too far back to be remembered, yet newer than all that we have seen: the count has begun again.
    const hasRestarted = count <= history.highest - sequencesKept && sourceMs > history.latestSourceMs;
    const differs = history.sequences[slot] === sequence && history.checksums[slot] !== checksum;
    history.sequences[slot] = sequence;
    history.checksums[slot] = checksum;
    history.highest = hasRestarted ? count : Math.max(history.highest, count);
    history.latestSourceMs = Math.max(history.latestSourceMs, sourceMs);
    return hasRestarted || differs;
  }

  #begin(queryId: string): History {
    const sequences = Array<string>(sequencesKept).fill("");
    const history = { sequences, checksums: new Uint32Array(sequencesKept), highest: 0, latestSourceMs: 0 };
    this.#histories.set(queryId, history);
    return history;
  }
}
