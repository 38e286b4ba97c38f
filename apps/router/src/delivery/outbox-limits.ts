import { ConfigError, type QueueBounds } from "@drasi-agent-router/runtime";
import { z } from "zod";

export interface OutboxLimits {
  /** The longest that a hanging inbox holds up an event, and so the others. */
  readonly publishTimeoutMs: number;
  /** Calls to the broker in flight. More slow a near broker down, and keep a distant one busy. */
  readonly publishConcurrency: number;
  /** Deliveries in one outbox. */
  readonly itemsMax: number;
  readonly bytesMax: number;
  readonly ageMsMax: number;
  /** Deliveries in all outboxes. */
  readonly totalItemsMax: number;
  readonly totalBytesMax: number;
}

const MiB = 1024 * 1024;
const positive = (fallback: number): z.ZodDefault<z.ZodInt> => z.int().min(1).default(fallback);

const schema = z.strictObject({
  publishTimeoutMs: positive(2_000),
  publishConcurrency: positive(20),
  itemsMax: positive(500_000),
  bytesMax: positive(512 * MiB),
  ageMsMax: positive(24 * 3_600_000),
  totalItemsMax: positive(2_000_000),
  totalBytesMax: positive(2_048 * MiB),
});

/** For each recipient, and for refused packed events. */
export const deadLetterBounds: QueueBounds = { itemsMax: 100_000, bytesMax: 128 * MiB };

export function readOutboxLimits(given: Partial<OutboxLimits> = {}): OutboxLimits {
  const { data, error } = schema.safeParse(given);
  if (data) return data;
  throw new ConfigError(`${["outbox", ...(error.issues[0]?.path ?? [])].join(".")}: ${error.issues[0]?.message}.`);
}
