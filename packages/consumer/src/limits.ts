const [KiB, MiB] = [1024, 1024 * 1024];

/** The consumer's fixed limits. Those that a user can set are in `settings.ts`. */
export const limits = {
  deliveryBytesMax: (40 * MiB) as number,
  instructionsBytesMax: (16 * KiB) as number,
  whereLengthMax: 2_000,
  routerCallTimeoutMs: 10_000,
  /** How long a delivery is held for a pending intent to settle, before the answer is `retry`. */
  pendingHoldMs: 5_000,
  /** How old a read of the intents may be when it lets a delivery in. Discarding always reads afresh. */
  intentsCacheMs: 1_000,
  /** How often a message from the dead-letter topic is offered to the journal before it becomes a dead letter. */
  readmissionsMax: 5,
  /** The most that `concurrency` and `batchSize` may be. */
  pacingMax: 1_000,
  /** How much of the journal is read at a time. */
  page: { itemsMax: 500, bytesMax: (4 * MiB) as number },
  /** About how many changes that need no wake leave a lane in one write. */
  completionsAtOnceMax: 5_000,
  /** A change with a key waits this long, so that one with a lower sequence can still go before it. */
  orderWindowMs: 200,
  /** A late change passes at most this many of its key. */
  reorderedChangesMax: 1_000,
  /** With `catchUp: "latest"`, the backlog is taken to be whole once none of it has arrived for this long. */
  backlogQuietMs: 1_000,
  /** The per-key cap remembers this many keys, the most lately woken. */
  cappedKeysMax: 20_000,
  /** Behind a backlog, a key's wakes count towards its cap at most this often. */
  keyCapSpacingMs: 1_000,
  /** A change that the router sent this long before a wake was not caused by it, even if their clocks differ. */
  routerClockSlackMs: 60_000,
  /** A merged change names at most this many earlier ones, and a wake has at most `wakeMembersMax` in all. */
  mergedIdsMax: 1_000,
  wakeMembersMax: 4_000,
  /** A lane makes no new wake while this many of its own wait for a retry, nor a new probe past the second. */
  waitingWakesMax: 100,
  waitingProbesMax: 400,
  /** The size of all stored wakes, in members. A wake's other fields take as much room as `wakeWeight` of them. */
  storedWeightMax: 40_000,
  wakeWeight: 25,
  /** Once an outage is `afterMs` old, a probe with no new change waits longer, by this share of the time since then. */
  repeatProbeDelay: { afterMs: 600_000, share: 0.1, msMax: 240_000 },
  /** A provider's errors begin an outage, whatever went before, once this many of a lane's wakes have failed in a row. */
  relapsedWakesMin: 10,
  /** A group makes no new wake while this many of its own wait for a retry. */
  waitingWakesPerGroupMax: 10,
  /** Money is counted in billionths, which a number holds exactly up to here. */
  costMax: 9_000_000,
  waitMsMax: (366 * 86_400_000) as number,
  /** As JSON, one request's note and action, and the rows that are kept with a request or its outcome. */
  requestBytesMax: (16 * KiB) as number,
  keptChangeBytesMax: (32 * KiB) as number,
  /** All that one call asks for, as it is stored. It must fit in the write that records the call's success. */
  requestsWeightMax: (224 * KiB) as number,
  /** With `onResume`, the latest changes are kept in memory, so that a new wait can be checked against them. */
  recentChanges: { itemsMax: 50_000, bytesMax: (32 * MiB) as number },
  /** At most this many changes that are heard only for waits stay in the journal while an earlier wake is stored. */
  heldChangesMax: 10_000,
  /** A wait that ran out while the agent was down times out only once no backlog has come for this long. */
  lateMatchQuietMs: 5_000,
  rowChecksAtOnceMax: 8,
  /** How soon a replica takes up the loading of current rows from one that has died. */
  rowLoadPollMs: 30_000,
  /** Replays that run at once. As many that have ended stay listed, for `endedReplayMsMax`. */
  replaysMax: 10,
  endedReplayMsMax: 86_400_000,
  replayKeyLengthMax: 2_000,
  /** One replay has at most this share of the journal's bounds, and at most this many changes there. */
  replayJournalShare: 0.01,
  replayWaitingMax: 2_000,
  /** A replay starts no wake once this share of a budget has been used, by any wakes. */
  replayBudgetShare: 0.5,
  /** A replay leaves a place free for a live change that will be ready within this time. */
  replayYieldMs: 2_000,
  /** A replay fails once this many of its changes have become dead letters. */
  replayDeadLettersMax: 1_000,
  /** A gap's changes are looked for in history this long before and after the times at which they were routed. */
  gapSlackMs: 60_000,
  dryRunMsMax: 30_000,
  /** A wake that was running at this many crashes in a row runs alone in its agent. */
  suspectInterruptions: 2,
  /** At this many, no other agent of the process runs such a wake beside it. */
  isolatedInterruptions: 4,
  /** A wake that was running this many times when its process died is treated as failed. */
  interruptionsMax: 10,
  /** How soon a replica notices what another did while there is work, and at most how soon while there is none. */
  peerPollMs: 500,
  idlePollMsMax: 10_000,
  /** The lease is kept this long after the last change, in case more come. */
  leaseLingerMs: 2_000,
  /** With no more changes than this, and none that can run soon, the lease is given up meanwhile. */
  unheldChangesMax: 100,
  /** A journal that needs compacting waits for this time to pass, or this many changes to finish. */
  compactionDelayMs: 2_000,
  compactionDelayChanges: 10_000,
  /** The ledger keeps this many runs, and holes in all of them. Past these it may miss a gap, but makes none up. */
  runsPerQueryMax: 16,
  runsMax: 1_000,
  holesMax: 2_000,
  /** A run is forgotten once another of its query has gone on for this long without it. */
  replacedRunMsMax: 86_400_000,
  listedGapsMax: 20,
  gapPollMsMax: 10_000,
  /** How long `onGap` is waited for before the next gap is reported. */
  onGapMsMax: 30_000,
  decisionsFlushMs: 1_000,
  /** While the store is slow to take decisions, those past this many are not recorded. */
  unwrittenDecisionsMax: 100_000,
  explainedChangesMax: 100,
  /** Besides the subscriptions' keys, `explain` keeps the journal indexed by this many sets of columns that it was asked by. */
  askedColumnsMax: 8,
} as const;
