import { hash } from "node:crypto";
import type { Random } from "../ports/clock.ts";

/** Hashes the seed with a counter, so that neighbouring seeds share no numbers. */
export function seededRandom(seed: number | string): Random {
  let draws = 0;
  return () => hash("sha256", `${seed}:${draws++}`, "buffer").readUIntBE(0, 6) / 2 ** 48;
}
