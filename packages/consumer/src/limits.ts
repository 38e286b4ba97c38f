const [KiB, MiB] = [1024, 1024 * 1024];

/** The consumer's fixed limits. Those that a user can set are in `settings.ts`. */
export const limits = {
  deliveryBytesMax: (40 * MiB) as number,
  instructionsBytesMax: (16 * KiB) as number,
  whereLengthMax: 2_000,
  whereLevelsMax: 16,
  routerCallTimeoutMs: 10_000,
  /** How long a delivery is held for a pending intent to settle, before the answer is `retry`. */
  pendingHoldMs: 5_000,
  /** How old a read of the intents may be when it lets a delivery in. Discarding always reads afresh. */
  intentsCacheMs: 1_000,
  /** How often a message from the dead-letter topic is offered to the journal before it becomes a dead letter. */
  readmissionsMax: 5,
  /** Merging, ordering and batching see this much of the journal, oldest first. */
  windowItems: 1_000,
  /** Large batches widen the window, up to this. */
  windowItemsMax: 2_000,
  windowBytesMax: (32 * MiB) as number,
  /** A change with a key waits this long, so that one with a lower sequence can still go before it. */
  orderWindowMs: 200,
  /** With `catchUp: "latest"`, the backlog is taken to be whole once none of it has arrived for this long. */
  backlogQuietMs: 1_000,
  /** The per-key cap remembers this many keys, the most lately woken. */
  cappedKeysMax: 20_000,
  /** No new wake is made while this many wait for a retry. */
  waitingWakesMax: 100,
  /** A wake that was running this many times when its process died is treated as failed. */
  interruptionsMax: 10,
  decisionsFlushMs: 1_000,
  /** While the store is slow to take decisions, those past this many are not recorded. */
  unwrittenDecisionsMax: 100_000,
  explainedChangesMax: 100,
} as const;
