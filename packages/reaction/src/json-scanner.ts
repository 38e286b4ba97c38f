/** Why a scan stopped. It holds a byte offset and never the text, which may be a row. */
export class ScanError extends Error {
  readonly code: "syntax" | "depth";
  readonly offset: number;

  constructor(code: "syntax" | "depth", offset: number) {
    super(`${code} at byte ${offset}`);
    this.code = code;
    this.offset = offset;
  }
}

const [quote, backslash, comma, colon, minus, plus, dot, zero] = [0x22, 0x5c, 0x2c, 0x3a, 0x2d, 0x2b, 0x2e, 0x30];
const [openObject, closeObject, openArray, closeArray] = [0x7b, 0x7d, 0x5b, 0x5d];
const endOfInput = -1;
const shortEscapes = Buffer.from('"\\/bfnrt');
const hexDigits = Buffer.from("0123456789abcdefABCDEF");
const literals = [Buffer.from("null"), Buffer.from("true"), Buffer.from("false")];

export type JsonKind = "object" | "array" | "string" | "null" | "other";

/**
 * Walks UTF-8 JSON, accepting exactly what `JSON.parse` does, and builds no values: `JSON.parse` needs
 * some twenty times the size of its input for `[{},{},…]`, and rounds numbers.
 * Every method that takes a value starts at its first byte and ends just past its last.
 */
export class JsonScanner {
  readonly #bytes: Buffer;
  offset = 0;

  /** The bytes must be valid UTF-8. */
  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    this.#skipSpace();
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
    const byte = this.#bytes[this.offset] ?? endOfInput;
    if (byte === quote) {
      this.#skipString();
    } else if (byte === openObject || byte === openArray) {
      if (levelsMax === 0) throw new ScanError("depth", this.offset);
      const close = byte === openObject ? closeObject : closeArray;
      for (let more = this.#enter(close); more; more = this.#next(close)) {
        if (byte === openObject) {
          this.#skipString();
          this.#skipColon();
        }
        this.skip(levelsMax - 1);
      }
    } else if (byte === minus || isDigit(byte)) {
      this.#skipNumber();
    } else {
      this.#skipLiteral(byte);
    }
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
    return this.#skipString()
      ? JSON.parse(this.#bytes.toString("utf8", start, this.offset))
      : this.#bytes.toString("utf8", start + 1, this.offset - 1);
  }

  /** Takes an object. `onMember` must take each member's value, and sees a repeated name each time. */
  members(onMember: (name: string) => void): void {
    for (let more = this.#enter(closeObject); more; more = this.#next(closeObject)) {
      const name = this.string();
      this.#skipColon();
      onMember(name);
    }
  }

  /** Takes an array. `onItem` must take each item. */
  items(onItem: (index: number) => void): void {
    let index = 0;
    for (let more = this.#enter(closeArray); more; more = this.#next(closeArray)) onItem(index++);
  }

  /** Checks that only white space is left. */
  end(): void {
    if (this.#skipSpace() !== endOfInput) this.#fail();
  }

  #enter(close: number): boolean {
    this.offset++;
    if (this.#skipSpace() !== close) return true;
    this.offset++;
    return false;
  }

  #next(close: number): boolean {
    const byte = this.#skipSpace();
    if (byte !== close && byte !== comma) this.#fail();
    this.offset++;
    if (byte === close) return false;
    this.#skipSpace();
    return true;
  }

  #skipColon(): void {
    if (this.#skipSpace() !== colon) this.#fail();
    this.offset++;
    this.#skipSpace();
  }

  /** Gives the byte that it stops at. */
  #skipSpace(): number {
    for (; ; this.offset++) {
      const byte = this.#bytes[this.offset] ?? endOfInput;
      if (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09) return byte;
    }
  }

  /** Gives whether the string has an escape. */
  #skipString(): boolean {
    const bytes = this.#bytes;
    if (bytes[this.offset] !== quote) this.#fail();
    let escaped = false;
    for (let at = this.offset + 1; ; at++) {
      const byte = bytes[at] ?? endOfInput;
      if (byte === quote) {
        this.offset = at + 1;
        return escaped;
      }
      if (byte < 0x20) this.#fail(at);
      if (byte !== backslash) continue;
      escaped = true;
      if (bytes[++at] === 0x75) {
        for (const last = at + 4; at < last; ) if (!isAmong(hexDigits, bytes[++at])) this.#fail(at);
      } else if (!isAmong(shortEscapes, bytes[at])) {
        this.#fail(at);
      }
    }
  }

  #skipNumber(): void {
    const bytes = this.#bytes;
    if (bytes[this.offset] === minus) this.offset++;
    if (bytes[this.offset] === zero) this.offset++;
    else this.#skipDigits();
    if (bytes[this.offset] === dot) {
      this.offset++;
      this.#skipDigits();
    }
    if (bytes[this.offset] === 0x65 || bytes[this.offset] === 0x45) {
      const sign = bytes[++this.offset];
      if (sign === plus || sign === minus) this.offset++;
      this.#skipDigits();
    }
  }

  #skipDigits(): void {
    let at = this.offset;
    while (isDigit(this.#bytes[at] ?? endOfInput)) at++;
    if (at === this.offset) this.#fail();
    this.offset = at;
  }

  #skipLiteral(first: number): void {
    const literal = literals.find((word) => word[0] === first) ?? this.#fail();
    for (let index = 0; index < literal.length; index++, this.offset++) {
      if (this.#bytes[this.offset] !== literal[index]) this.#fail();
    }
  }

  #fail(offset: number = this.offset): never {
    throw new ScanError("syntax", offset);
  }
}

function isDigit(byte: number): boolean {
  return byte >= zero && byte <= zero + 9;
}

function isAmong(allowed: Buffer, byte: number | undefined): boolean {
  for (let index = 0; index < allowed.length; index++) if (allowed[index] === byte) return true;
  return false;
}
