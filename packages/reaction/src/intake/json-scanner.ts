import {
  backslash,
  closeArray,
  closeObject,
  openArray,
  openObject,
  pastColon,
  pastComma,
  pastSpace,
  pastString,
  pastValue,
  quote,
  ScanError,
} from "./json-syntax.ts";

export type JsonKind = "object" | "array" | "string" | "null" | "other";

/**
 * Walks UTF-8 JSON, accepting exactly what `JSON.parse` does, and builds no values: `JSON.parse` needs
 * some twenty times the size of its input for `[{},{},…]`, and rounds numbers.
 * Every method that takes a value starts at its first byte and ends just past its last.
 */
export class JsonScanner {
  readonly #bytes: Buffer;
  offset: number;

  /** The bytes must be valid UTF-8. */
  constructor(bytes: Buffer, start = 0) {
    this.#bytes = bytes;
    this.offset = pastSpace(bytes, start);
  }

  kind(): JsonKind {
    const byte = this.#bytes[this.offset];
    if (byte === openObject) return "object";
    if (byte === openArray) return "array";
    if (byte === quote) return "string";
    return byte === 0x6e ? "null" : "other";
  }

  /** Checks a value and passes over it. It may hold `levelsMax` levels of objects and arrays, itself included. */
  skip(levelsMax: number): void {
    this.offset = pastValue(this.#bytes, this.offset, levelsMax);
  }

  /** Takes a value as `skip` does, and gives its JSON as it was written. */
  text(levelsMax: number): string {
    const start = this.offset;
    this.skip(levelsMax);
    return this.#bytes.toString("utf8", start, this.offset);
  }

  /** Takes a string, and gives it unescaped. */
  string(): string {
    const start = this.offset;
    this.offset = pastString(this.#bytes, start);
    return unescaped(this.#bytes, start + 1, this.offset - 1);
  }

  /** Takes a string, and gives it if it is one of the words. That costs far less than making a new one. */
  oneOf<Word extends string>(words: readonly Word[]): Word | undefined {
    const start = this.offset;
    this.offset = pastString(this.#bytes, start);
    return wordAt(this.#bytes, start + 1, this.offset - 1, words);
  }

  /** Takes an object. `onMember` must take each member's value, and sees a repeated name each time. */
  members(onMember: (name: string) => void): void {
    for (this.#enter(); this.#hasMore(closeObject); this.#next(closeObject)) {
      const name = this.string();
      this.offset = pastColon(this.#bytes, this.offset);
      onMember(name);
    }
  }

  /** As `members`, for those with one of the names. It skips the others. */
  pick<Name extends string>(names: readonly Name[], levelsMax: number, onMember: (name: Name) => void): void {
    for (this.#enter(); this.#hasMore(closeObject); this.#next(closeObject)) {
      const name = this.oneOf(names);
      this.offset = pastColon(this.#bytes, this.offset);
      if (name === undefined) this.skip(levelsMax);
      else onMember(name);
    }
  }

  /** Takes an array, and reads no further than `itemsMax` items. `onItem` must take each item. */
  items(onItem: (index: number) => void, itemsMax: number = Number.POSITIVE_INFINITY): void {
    let index = 0;
    for (this.#enter(); this.#hasMore(closeArray); this.#next(closeArray)) {
      if (index === itemsMax) throw new ScanError("length", this.offset);
      onItem(index++);
    }
  }

  /** Checks that only white space is left. */
  end(): void {
    this.offset = pastSpace(this.#bytes, this.offset);
    if (this.offset < this.#bytes.length) throw new ScanError("syntax", this.offset);
  }

  #enter(): void {
    this.offset = pastSpace(this.#bytes, this.offset + 1);
  }

  #hasMore(close: number): boolean {
    if (this.#bytes[this.offset] !== close) return true;
    this.offset++;
    return false;
  }

  #next(close: number): void {
    this.offset = pastComma(this.#bytes, this.offset, close);
  }
}

function unescaped(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString("utf8", start, end);
  return text.includes("\\") ? JSON.parse(`"${text}"`) : text;
}

function wordAt<Word extends string>(
  bytes: Buffer,
  start: number,
  end: number,
  words: readonly Word[],
): Word | undefined {
  for (let at = start; at < end; at++) {
    // Only in ASCII with no escape is each byte a character.
    if (bytes[at] === backslash || (bytes[at] as number) > 0x7f) {
      return words[words.indexOf(unescaped(bytes, start, end) as Word)];
    }
  }
  for (const word of words) {
    if (word.length !== end - start) continue;
    let matched = 0;
    while (matched < word.length && bytes[start + matched] === word.charCodeAt(matched)) matched++;
    if (matched === word.length) return word;
  }
  return undefined;
}
