// Where each piece of UTF-8 JSON ends. Every function takes the offset of a piece's first byte and gives the offset
// just past its last, so that a long scan keeps its place in a register.

/** Why a scan stopped. It holds a byte offset and never the text, which may be a row. */
export class ScanError extends Error {
  readonly code: "syntax" | "depth" | "length";
  readonly offset: number;

  constructor(code: ScanError["code"], offset: number) {
    super(`${code} at byte ${offset}`);
    this.code = code;
    this.offset = offset;
  }
}

export const quote = 0x22;
export const backslash = 0x5c;
export const openObject = 0x7b;
export const closeObject = 0x7d;
export const openArray = 0x5b;
export const closeArray = 0x5d;
const [comma, colon, minus, plus, dot, zero] = [0x2c, 0x3a, 0x2d, 0x2b, 0x2e, 0x30];
const endOfInput = -1;
const shortEscapes = '"\\/bfnrt';
const hexDigits = "0123456789abcdefABCDEF";

/** The value may hold `levelsMax` levels of objects and arrays, itself included. */
export function pastValue(bytes: Buffer, start: number, levelsMax: number): number {
  const first = bytes[start] ?? endOfInput;
  if (first === quote) return pastString(bytes, start);
  if (first === minus || isDigit(first)) return pastNumber(bytes, start);
  if (first !== openObject && first !== openArray) return pastLiteral(bytes, start);
  if (levelsMax === 0) throw new ScanError("depth", start);
  const close = first === openObject ? closeObject : closeArray;
  let at = pastSpace(bytes, start + 1);
  while (bytes[at] !== close) {
    if (first === openObject) at = pastColon(bytes, pastString(bytes, at));
    at = pastComma(bytes, pastValue(bytes, at, levelsMax - 1), close);
  }
  return at + 1;
}

/** After a member or an item, goes on to the next one or to the bracket that closes them. */
export function pastComma(bytes: Buffer, start: number, close: number): number {
  const at = pastSpace(bytes, start);
  if (bytes[at] === close) return at;
  if (bytes[at] !== comma) fail(at);
  const next = pastSpace(bytes, at + 1);
  return bytes[next] === close ? fail(next) : next;
}

/** After a member's name, goes on to its value. */
export function pastColon(bytes: Buffer, start: number): number {
  const at = pastSpace(bytes, start);
  return bytes[at] === colon ? pastSpace(bytes, at + 1) : fail(at);
}

export function pastSpace(bytes: Buffer, start: number): number {
  let at = start;
  while (at < bytes.length && isSpace(bytes[at] as number)) at++;
  return at;
}

export function pastString(bytes: Buffer, start: number): number {
  if (bytes[start] !== quote) fail(start);
  for (let at = start + 1; ; at++) {
    const byte = bytes[at] ?? endOfInput;
    if (byte === quote) return at + 1;
    if (byte < 0x20) fail(at);
    if (byte !== backslash) continue;
    if (bytes[++at] === 0x75) {
      for (const last = at + 4; at < last; ) if (!isAmong(hexDigits, bytes[++at])) fail(at);
    } else if (!isAmong(shortEscapes, bytes[at])) {
      fail(at);
    }
  }
}

function pastNumber(bytes: Buffer, start: number): number {
  let at = bytes[start] === minus ? start + 1 : start;
  at = bytes[at] === zero ? at + 1 : pastDigits(bytes, at);
  if (bytes[at] === dot) at = pastDigits(bytes, at + 1);
  if (bytes[at] !== 0x65 && bytes[at] !== 0x45) return at;
  const sign = bytes[at + 1];
  return pastDigits(bytes, sign === plus || sign === minus ? at + 2 : at + 1);
}

function pastDigits(bytes: Buffer, start: number): number {
  let at = start;
  while (isDigit(bytes[at] ?? endOfInput)) at++;
  return at === start ? fail(at) : at;
}

function pastLiteral(bytes: Buffer, start: number): number {
  const word = bytes[start] === 0x74 ? "true" : bytes[start] === 0x66 ? "false" : "null";
  for (let index = 0; index < word.length; index++) {
    if (bytes[start + index] !== word.charCodeAt(index)) fail(start + index);
  }
  return start + word.length;
}

function isSpace(byte: number): boolean {
  return byte <= 0x20 && (byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09);
}

function isDigit(byte: number): boolean {
  return byte >= zero && byte <= zero + 9;
}

function isAmong(allowed: string, byte: number | undefined): boolean {
  for (let index = 0; index < allowed.length; index++) if (allowed.charCodeAt(index) === byte) return true;
  return false;
}

function fail(offset: number): never {
  throw new ScanError("syntax", offset);
}
