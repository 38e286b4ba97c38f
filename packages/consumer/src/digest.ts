import { createHash } from "node:crypto";

/** Fingerprints and idempotency keys are made of this and stored, so it can never change. */
export function digest(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("base64url").slice(0, 22);
}
