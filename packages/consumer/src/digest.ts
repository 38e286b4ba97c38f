import { hash } from "node:crypto";

/** Fingerprints and idempotency keys are made of this and stored, so it can never change. */
export function digest(content: string | Buffer): string {
  return hash("sha256", content, "base64url").slice(0, 22);
}
