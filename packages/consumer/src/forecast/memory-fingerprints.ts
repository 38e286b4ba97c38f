import type { Clock } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import { type DuplicateMemory, Fingerprints } from "../journal/fingerprints.ts";
import { SeenStore } from "../journal/seen-store.ts";

interface Generation {
  readonly startedAt: number;
  /** By fingerprint, the entry that first had it. */
  readonly firstIds: Map<string, number>;
}

/**
 * Finds repeated changes for a journal's only holder, which need store nothing for the next. It forgets a generation at
 * a time, so it remembers at least as much as its `DuplicateMemory` says, and holds at most twice that many.
 */
export class MemoryFingerprints extends Fingerprints {
  readonly #clock: Clock;
  readonly #memory: DuplicateMemory;
  #older = new Map<string, number>();
  #newer: Generation;

  constructor(context: AgentContext, memory: DuplicateMemory) {
    super(new SeenStore(context), memory);
    this.#clock = context.backend.clock;
    this.#memory = memory;
    this.#newer = { startedAt: this.#clock.now(), firstIds: new Map() };
  }

  override async catchUp(): Promise<void> {}

  override async store(): Promise<void> {}

  override duplicatesAmong(reads: Parameters<Fingerprints["duplicatesAmong"]>[0]): Set<number> {
    const [now, { startedAt, firstIds }] = [this.#clock.now(), this.#newer];
    if (firstIds.size >= this.#memory.countMax || now - startedAt >= this.#memory.ageMsMax) {
      [this.#older, this.#newer] = [firstIds, { startedAt: now, firstIds: new Map() }];
    }
    const duplicates = new Set<number>();
    for (const { entry, record } of reads) {
      const firstId = this.#newer.firstIds.get(record.fingerprint) ?? this.#older.get(record.fingerprint);
      if (firstId === undefined) this.#newer.firstIds.set(record.fingerprint, entry.id);
      else if (firstId < entry.id) duplicates.add(entry.id);
    }
    return duplicates;
  }
}
