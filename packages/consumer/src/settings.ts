import { type Backoff, ConfigError, type QueueBounds } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { DuplicateMemory } from "./journal/fingerprints.ts";
import type { WakeHandler } from "./wakes/wake.ts";

export interface Retry extends Backoff {
  /** A wake that fails this often becomes dead letters. */
  readonly attemptsMax: number;
}

/** The part of an agent's options that says how it works, with the defaults filled in. */
export interface Settings {
  readonly onWake: WakeHandler;
  readonly concurrency: number;
  readonly timeoutMs: number;
  readonly leaseMs: number;
  readonly retry: Retry;
  readonly journal: QueueBounds;
  readonly deadLetters: QueueBounds;
  readonly duplicates: DuplicateMemory;
}

const MiB = 1024 * 1024;
const atLeast = (least: number, fallback: number): z.ZodDefault<z.ZodInt> => z.int().min(least).default(fallback);
const bounds = (itemsMax: number, bytesMax: number): z.ZodType<QueueBounds> =>
  z.strictObject({ itemsMax: atLeast(1, itemsMax), bytesMax: atLeast(1, bytesMax) }).prefault({});

const schema = z.strictObject({
  onWake: z.custom<WakeHandler>((value) => typeof value === "function", "must be a function"),
  concurrency: atLeast(1, 4),
  timeoutMs: atLeast(1, 600_000),
  leaseMs: atLeast(1_000, 10_000),
  retry: z
    .strictObject({ attemptsMax: atLeast(1, 5), initialMs: atLeast(0, 1_000), maxMs: atLeast(0, 60_000) })
    .prefault({}),
  journal: bounds(200_000, 512 * MiB),
  deadLetters: bounds(10_000, 128 * MiB),
  duplicates: z.strictObject({ countMax: atLeast(0, 20_000), ageMsMax: atLeast(0, 86_400_000) }).prefault({}),
});

export function readSettings(options: unknown): Settings {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  throw new ConfigError(`createAgent: ${describeIssue(result.error)}`);
}

/** Names the first bad option and the rule that it breaks, never its value. */
export function describeIssue({ issues: [issue] }: z.ZodError): string {
  return `${issue?.path.join(".") || "options"}: ${issue?.message}.`;
}
