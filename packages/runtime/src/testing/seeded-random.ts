import { createHash } from "node:crypto";
import type { Random } from "../ports/clock.ts";

/** Hashes the seed with a counter, so that neighbouring seeds share no numbers. */
export function seededRandom(seed: number | string): Random {
  let draws = 0;
  return () => createHash("sha256").update(`${seed}:${draws++}`).digest().readUIntBE(0, 6) / 2 ** 48;
}
