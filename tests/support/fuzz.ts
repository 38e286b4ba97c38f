import fc from "fast-check";
import { vi } from "vitest";

function wholeNumber(name: string, fallback: number): number {
  const text = process.env[name]?.trim() || `${fallback}`;
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new Error(`${name} must be a whole number from 1 up.`);
}

const scale = wholeNumber("FUZZ_SCALE", 1);
if (scale > 1) vi.setConfig({ testTimeout: 0 });

/** A property's settings. `FUZZ_SCALE` multiplies its usual number of runs, and `FUZZ_SEED` gives it other inputs. */
export function fuzzing(usualRuns: number): { seed: number; numRuns: number } {
  return { seed: wholeNumber("FUZZ_SEED", 1), numRuns: usualRuns * scale };
}

const jsonPieces = [...Array.from('{}[]",:\\-.e07 \n\0é'), "", "null", "[]", "{}", '""', "1e999", "\\ud800"];

/** Texts with up to two pieces put in, each in place of a few characters or of the rest. */
export function damaged(texts: fc.Arbitrary<string>, pieces: readonly string[] = jsonPieces): fc.Arbitrary<string> {
  const edit = fc.tuple(fc.noBias(fc.nat()), fc.constantFrom(0, 0, 1, 1, 2, 6, Infinity), fc.constantFrom(...pieces));
  return fc.tuple(texts, fc.array(edit, { maxLength: 2 })).map(([whole, edits]) =>
    edits.reduce((text, [place, cut, piece]) => {
      const at = place % (text.length + 1);
      return text.slice(0, at) + piece + text.slice(at + cut);
    }, whole),
  );
}

/** What `JSON.parse` gives, or `undefined` where it throws. */
export function parsed(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const isRow = (value: unknown): boolean => typeof value === "object" && value !== null && !Array.isArray(value);
