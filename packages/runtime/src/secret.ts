import { hash, timingSafeEqual } from "node:crypto";

/** Compares in a time that says nothing of the secret. */
export function secretMatcher(secret: string): (given: string) => boolean {
  const expected = hash("sha256", secret, "buffer");
  return (given) => timingSafeEqual(expected, hash("sha256", given, "buffer"));
}
