/** One message of a raw bulk delivery. */
export interface BulkEntry {
  readonly entryId: string;
  /** The bytes that were published. Missing if they were too many to hold. */
  readonly body: Buffer | undefined;
}

/** Only an entry can match: nothing else in the envelope is an object in an array, and strings escape their quotes. */
const entryStart = /[[,]\{"entryId":("(?:[^"\\]|\\.)*"),"event":"/;
const entryStartLengthMax = 1024;

/**
 * Gives the entries of `{"entries":[{"entryId":"…","event":"<base64>",…},…],…}` as they arrive. Parsing it whole would
 * hold every message at once, and an envelope that was refused for its size would be sent again for ever.
 * An entry that is cut off or not understood gets no status, which makes the sidecar send it again.
 */
export async function* readBulkEntries(chunks: AsyncIterable<Buffer>, bodyBytesMax: number): AsyncGenerator<BulkEntry> {
  let text = "";
  let open: { readonly entryId: string; readonly event: Base64Body } | undefined;
  for await (const chunk of chunks) {
    text += chunk.toString("latin1");
    for (;;) {
      if (!open) {
        const start = entryStart.exec(text);
        text = text.slice(start ? start.index + start[0].length : -entryStartLengthMax);
        if (!start?.[1]) break;
        open = { entryId: JSON.parse(Buffer.from(start[1], "latin1").toString()), event: new Base64Body(bodyBytesMax) };
      }
      const quoteAt = text.indexOf('"');
      // Base64 decodes in fours, so the rest waits for the next chunk.
      const end = quoteAt < 0 ? text.length - (text.length % 4) : quoteAt;
      open.event.add(text.slice(0, end));
      text = text.slice(end);
      if (quoteAt < 0) break;
      yield { entryId: open.entryId, body: open.event.take() };
      open = undefined;
    }
  }
}

/** Decodes piece by piece, and keeps nothing once it is over its limit. */
class Base64Body {
  #pieces: Buffer[] | undefined = [];
  #bytesLeft: number;

  constructor(bytesMax: number) {
    this.#bytesLeft = bytesMax;
  }

  add(base64: string): void {
    if (!this.#pieces) return;
    const piece = Buffer.from(base64, "base64");
    this.#bytesLeft -= piece.length;
    if (this.#bytesLeft < 0) this.#pieces = undefined;
    else this.#pieces.push(piece);
  }

  take(): Buffer | undefined {
    const pieces = this.#pieces;
    this.#pieces = undefined;
    return pieces?.length === 1 ? pieces[0] : pieces && Buffer.concat(pieces);
  }
}
