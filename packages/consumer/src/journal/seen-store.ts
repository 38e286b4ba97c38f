import { DurableQueue, queueKind, unbounded } from "@drasi-agent-router/runtime";
import { type AgentContext, storageKey } from "../context.ts";
import { emptyLedger, type Ledger, ledgerFormat, noteReceipts } from "./ledger.ts";
import type { Receipt } from "./receipt.ts";

const kind = queueKind(ledgerFormat, emptyLedger);

/**
 * What an agent has seen: a queue of fingerprints, whose state is the ledger of delivery numbers. A number is safe in the
 * journal until its change finishes. It then goes to the ledger in the write that stores the change's fingerprint, and
 * so costs no write of its own. Methods reject with a `StorageError`.
 */
export class SeenStore {
  readonly queue: DurableQueue<Ledger>;
  readonly #unstored = new Set<Receipt>();

  constructor(context: AgentContext) {
    this.queue = new DurableQueue({ storage: context.backend, key: storageKey(context, "seen"), kind });
  }

  /**
   * Must come before any delivery. An agent that already has subscriptions, and no ledger, is taking over from a Python
   * agent or an earlier release, which noted nothing of what it received.
   */
  async open({ hasSubscriptions }: { hasSubscriptions: boolean }): Promise<void> {
    if ((await this.refresh()).notedSince !== null) return;
    await this.update((ledger) => void (ledger.notedSince ??= hasSubscriptions ? this.#now() : 0));
  }

  /** Some other agent may have received what has been routed so far. */
  async expectNothingEarlier(): Promise<void> {
    await this.update((ledger) => void (ledger.notedSince = Math.max(ledger.notedSince ?? 0, this.#now())));
  }

  async refresh(): Promise<Readonly<Ledger>> {
    await this.queue.refresh();
    return this.queue.state;
  }

  /** As last read or written, with what this process has yet to store. */
  get ledger(): Readonly<Ledger> {
    if (this.#unstored.size === 0) return this.queue.state;
    const ledger = structuredClone(this.queue.state);
    noteReceipts(ledger, [...this.#unstored], this.#now());
    return ledger;
  }

  get unstoredCount(): number {
    return this.#unstored.size;
  }

  /** It is stored by the next write. */
  note(receipt: Receipt | undefined): void {
    if (receipt) this.#unstored.add(receipt);
  }

  /** After a rejection it is not kept, since its delivery has to come again. */
  async store(receipt: Receipt): Promise<void> {
    await this.queue.commit({ change: (ledger) => noteReceipts(ledger, [receipt], this.#now()) });
  }

  /** Resolves once everything noted so far is stored. */
  async flush(): Promise<void> {
    if (this.#unstored.size > 0) await this.update(() => {});
  }

  /** Stores what has been noted, and applies the change after it, in one write. */
  update<Result>(change: (ledger: Ledger) => Result): Promise<Result> {
    return this.#withUnstored((noteAll) =>
      this.queue.commit({ change: (ledger) => (noteAll(ledger), change(ledger)) }),
    );
  }

  /** Stores what has been noted, and a page of fingerprints, in one write. */
  async append(page: string): Promise<void> {
    await this.#withUnstored((noteAll) => this.queue.append([page], unbounded, noteAll));
  }

  async #withUnstored<Result>(write: (noteAll: (ledger: Ledger) => void) => Promise<Result>): Promise<Result> {
    const receipts = [...this.#unstored];
    const result = await write((ledger) => noteReceipts(ledger, receipts, this.#now()));
    for (const receipt of receipts) this.#unstored.delete(receipt);
    return result;
  }

  #now(): number {
    return this.queue.storage.clock.now();
  }
}
