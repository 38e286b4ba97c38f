import { describeError, StorageError } from "../errors.ts";
import type { Backend } from "../ports/backend.ts";
import { backoffMs, randomToken, sleep } from "../ports/clock.ts";
import type { StateStore, StoredValue } from "../ports/state.ts";
import { asciiJson, type DocumentFormat, decodeDocument } from "./document-format.ts";
import { contentJsonOf, type Envelope, encodeEnvelope, envelopeFormat } from "./envelope.ts";
import { descendsFrom, includesWrite, type Revision, shareHistory, tokenOf } from "./revisions.ts";

export type Storage = Pick<Backend, "state" | "clock" | "random">;

export interface SharedDocumentOptions<Content> {
  readonly storage: Storage;
  readonly key: string;
  readonly format: DocumentFormat<Content>;
  /** The content of a document that was never written. */
  initial(): Content;
  /** Runs on the content as stored, before each group of changes. */
  prepare?(draft: Content): Promise<void>;
  /** A group takes no further change once their weights would pass this. */
  readonly groupWeightMax?: number;
  /**
   * Told of the content after every read and commit. It must not alter it. Older content follows newer only straight
   * after `onRollback`.
   */
  onContent?(content: Content): void;
  /**
   * The store has lost a write that `onContent` was told of, as after a fail-over or when it is emptied. `onContent` is
   * given what the store now holds as soon as this returns, and only then is any pending change applied.
   */
  onRollback?(): void;
  /**
   * For an owner that can put back what was lost. It is called at a rollback, and gives the change that does so. Until
   * an `update` has stored that change, it is applied to all content before a reader, a change or `onContent` sees it.
   */
  planRepair?(): Repair<Content>["apply"];
}

interface Loaded<Content> {
  readonly envelope: Envelope<Content>;
  readonly stored: StoredValue | undefined;
  /** How many rollbacks had been noticed when it was read. */
  readonly rollbacks: number;
}

interface Repair<Content> {
  apply(draft: Content): void;
  /** The newest write that the store lost. */
  readonly lost: Revision;
  /** The latest write that held the repair, which may not have landed. */
  sentAs?: Revision;
}

interface Pending<Content> {
  readonly weight: number;
  change(draft: Content): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const tokensKept = 16;
const conflictsMax = 50;
const putsMax = 3;
const conflictBackoff = { initialMs: 2, maxMs: 100 };

/**
 * A document that is never deleted and that any number of processes change.
 * Changes made while a write is in flight share the next one.
 */
export class SharedDocument<Content> {
  readonly #options: SharedDocumentOptions<Content>;
  readonly #format: DocumentFormat<Envelope<Content>>;
  readonly #pending: Pending<Content>[] = [];
  #committing = false;
  /** What `onContent` was last told of. */
  #newest: Revision = { revision: 0, tokens: [] };
  #rollbacks = 0;
  #repair: Repair<Content> | undefined;
  /** A put that timed out may still land. Even "no change" must then raise the version, so that it fails if it does. */
  #hasStrayPut = false;

  constructor(options: SharedDocumentOptions<Content>) {
    this.#options = options;
    this.#format = envelopeFormat(options.format);
  }

  /** The change from `planRepair` has yet to be stored. Any `update` stores it, even one that changes nothing. */
  get needsRepair(): boolean {
    return this.#repair !== undefined;
  }

  /** The content as stored at some moment after this call. Rejects with a `StorageError`. */
  async read(): Promise<Content> {
    for (;;) {
      const loaded = await this.#load();
      if (this.#mayBeLost(loaded)) continue;
      this.#announce(loaded.envelope);
      return loaded.envelope.content;
    }
  }

  /**
   * Applies `change` to freshly read content, and resolves with its result once that is durable.
   * `change` may run several times, and takes effect at most once. To refuse, it throws before it alters the draft.
   * After a `StorageError` with code `unavailable`, the change may have been made or may yet be.
   */
  update<Result>(change: (draft: Content) => Result | Promise<Result>, weight = 0): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#pending.push({ weight, change, resolve, reject });
      if (!this.#committing) void this.#commitAll();
    });
  }

  async #commitAll(): Promise<void> {
    this.#committing = true;
    while (this.#pending.length > 0) {
      let group: Pending<Content>[] | undefined;
      try {
        const loaded = await this.#load();
        group = this.#takeGroup();
        await this.#commit(group, loaded);
      } catch (error) {
        if (error instanceof StorageError && error.code === "too_large" && group && group.length > 1) {
          // Write the changes one at a time, so that only the one that does not fit fails.
          this.#pending.unshift(...group.map((pending) => ({ ...pending, weight: Number.POSITIVE_INFINITY })));
        } else {
          for (const pending of group ?? this.#pending.splice(0)) pending.reject(error);
        }
      }
    }
    this.#committing = false;
  }

  #takeGroup(): Pending<Content>[] {
    const weightMax = this.#options.groupWeightMax ?? Number.MAX_SAFE_INTEGER;
    let weight = 0;
    const over = this.#pending.findIndex((pending) => (weight += pending.weight) > weightMax);
    return this.#pending.splice(0, over === -1 ? this.#pending.length : Math.max(over, 1));
  }

  async #commit(group: Pending<Content>[], first: Loaded<Content>): Promise<void> {
    const { storage, key, format } = this.#options;
    let loaded = first;
    for (let conflicts = 0; conflicts < conflictsMax; conflicts++) {
      if (conflicts > 1) await sleep(storage.clock, backoffMs(conflictBackoff, conflicts - 1, storage.random));
      if (conflicts > 1 || this.#mayBeLost(loaded)) loaded = await this.#load();
      const draft = loaded.envelope;
      const before = contentJsonOf(this.#format, loaded.stored?.value, draft.content);
      const settlers = await this.#apply(group, draft.content);
      if (this.#mayBeLost(loaded)) continue;
      const after = asciiJson(draft.content);
      if (this.#hasStrayPut || this.#repair || after !== before) {
        const winner = await this.#write(loaded, after);
        this.#hasStrayPut = false;
        if (winner) {
          loaded = winner;
          continue;
        }
      }
      if (!this.#mayBeLost(loaded)) this.#announce(draft);
      for (const settle of settlers) settle();
      return;
    }
    throw new StorageError("unavailable", `The ${format.name} at "${key}" was changed by others on every try.`);
  }

  /** Resolves with the functions that tell each caller its outcome. */
  async #apply(group: Pending<Content>[], draft: Content): Promise<(() => void)[]> {
    this.#repair?.apply(draft);
    await this.#options.prepare?.(draft);
    const settlers: (() => void)[] = [];
    for (const pending of group) {
      try {
        const result = await pending.change(draft);
        settlers.push(() => pending.resolve(result));
      } catch (error) {
        settlers.push(() => pending.reject(error));
      }
    }
    return settlers;
  }

  /** Stores a changed envelope as the next revision. If it never can be, resolves with what the store holds instead. */
  async #write(changed: Loaded<Content>, contentJson: string): Promise<Loaded<Content> | undefined> {
    const { storage, key, format } = this.#options;
    const [draft, ifVersion] = [changed.envelope, changed.stored?.version];
    const base = { revision: draft.revision, tokens: draft.tokens };
    // A repair continues the lost history if no one has begun another. Other processes that knew no more than this one
    // then see no rollback, and make no repair of their own that could undo a later change.
    const from = this.#repair && descendsFrom(this.#repair.lost, base) ? this.#repair.lost : base;
    draft.revision = from.revision + 1;
    draft.tokens = [randomToken(storage.random).slice(8), ...from.tokens.slice(0, tokensKept - 1)];
    const text = encodeEnvelope(this.#format, draft, contentJson);
    if (this.#repair) this.#repair.sentAs = { revision: draft.revision, tokens: draft.tokens };
    let failure: unknown = new Error("The store went back during the write.");
    this.#hasStrayPut = true;
    for (let puts = 0; puts < putsMax; puts++) {
      try {
        await storage.state.put(key, text, ifVersion);
        if (!this.#mayBeLost(changed)) return undefined;
      } catch (error) {
        failure = error;
      }
      const loaded = await this.#load();
      const found = loaded.envelope;
      // Nothing has landed, though the failed put still may. The same text under the same condition lands only once.
      if (loaded.stored?.version === ifVersion && found.revision === base.revision && descendsFrom(found, base))
        continue;
      if (found.revision < draft.revision) return loaded;
      const token = tokenOf(found, draft.revision);
      if (token === undefined) break;
      if (token !== draft.tokens[0]) return loaded;
      if (this.#mayBeLost(changed) && !this.#mayBeLost(loaded)) this.#announce(found);
      return undefined;
    }
    throw new StorageError("unavailable", `Could not write the ${format.name} at "${key}": ${describeError(failure)}`);
  }

  /** Only what was known before the read began can prove a rollback, since reads and writes overtake each other. */
  async #load(): Promise<Loaded<Content>> {
    for (;;) {
      const [known, rollbacks] = [this.#newest, this.#rollbacks];
      const stored = await readKey(this.#options.storage.state, this.#options.key);
      // Another call noticed a rollback meanwhile, and this answer may date from before it.
      if (rollbacks !== this.#rollbacks) continue;
      const envelope = this.#decode(stored);
      if (!descendsFrom(envelope, known)) {
        this.#rollbacks++;
        const lost = this.#repair?.lost ?? this.#newest;
        this.#repair = this.#options.planRepair && { apply: this.#options.planRepair(), lost };
        this.#newest = { revision: 0, tokens: [] };
        this.#options.onRollback?.();
        // A copy of its own, since the caller may change the other.
        this.#announce(this.#decode(stored));
      }
      this.#dropRepairIfIn(envelope);
      return { envelope, stored, rollbacks: this.#rollbacks };
    }
  }

  /** Whether the store went back at about the time of this read or write, so that it must be read again. */
  #mayBeLost({ envelope, rollbacks }: Loaded<Content>): boolean {
    return rollbacks !== this.#rollbacks || !shareHistory(envelope, this.#newest);
  }

  #decode(stored: StoredValue | undefined): Envelope<Content> {
    if (stored === undefined) return { revision: 0, tokens: [], content: this.#options.initial() };
    return decodeDocument(this.#format, this.#options.key, stored.value);
  }

  /** Applying a repair again could undo a change that was stored with it or after it. */
  #dropRepairIfIn(stored: Revision): void {
    if (!this.#repair) return;
    const { lost, sentAs = lost } = this.#repair;
    if (includesWrite(stored, lost) || includesWrite(stored, sentAs)) this.#repair = undefined;
  }

  #announce(envelope: Envelope<Content>): void {
    const { revision, tokens, content } = envelope;
    this.#dropRepairIfIn(envelope);
    this.#repair?.apply(content);
    if (revision < this.#newest.revision) return;
    this.#newest = { revision, tokens };
    this.#options.onContent?.(content);
  }
}

export async function readKey(state: StateStore, key: string): Promise<StoredValue | undefined> {
  try {
    return await state.get(key);
  } catch (error) {
    throw new StorageError("unavailable", `Could not read "${key}" from the state store: ${describeError(error)}`);
  }
}
