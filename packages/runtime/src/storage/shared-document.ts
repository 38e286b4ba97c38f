import { z } from "zod";
import { describeError, StorageError } from "../errors.ts";
import type { Backend } from "../ports/backend.ts";
import { backoffMs, randomToken, sleep } from "../ports/clock.ts";
import type { StateStore, StoredValue } from "../ports/state.ts";
import { type DocumentFormat, decodeDocument, encodeDocument, upgradesWithin } from "./document-format.ts";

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
  /** Told of the content after every read and commit, never of an older one after a newer. It must not alter it. */
  onContent?(content: Content): void;
}

interface Envelope<Content> {
  revision: number;
  /** The tokens of the latest writes, newest first. */
  tokens: string[];
  content: Content;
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
  #newestRevision = 0;
  /** A put of ours may still be on its way. Until a later one shuts it out, even "no change" must be written. */
  #hasStrayPut = false;

  constructor(options: SharedDocumentOptions<Content>) {
    this.#options = options;
    const { schema, upgrades } = options.format;
    this.#format = { ...options.format, schema: envelopeOf(schema), upgrades: upgradesWithin("content", upgrades) };
  }

  /** The content as stored at some moment after this call. Rejects with a `StorageError`. */
  async read(): Promise<Content> {
    const envelope = this.#decode(await readKey(this.#options.storage.state, this.#options.key));
    this.#announce(envelope);
    return envelope.content;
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
        const stored = await readKey(this.#options.storage.state, this.#options.key);
        group = this.#takeGroup();
        await this.#commit(group, stored);
      } catch (error) {
        if (error instanceof StorageError && error.code === "too_large" && group && group.length > 1) {
          // Alone, only the change that does not fit fails.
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

  async #commit(group: Pending<Content>[], first: StoredValue | undefined): Promise<void> {
    const { storage, key, format } = this.#options;
    let stored = first;
    for (let conflicts = 0; conflicts < conflictsMax; conflicts++) {
      if (conflicts > 1) {
        await sleep(storage.clock, backoffMs(conflictBackoff, conflicts - 1, storage.random));
        stored = await readKey(storage.state, key);
      }
      const draft = this.#decode(stored);
      const before = JSON.stringify(draft.content);
      await this.#options.prepare?.(draft.content);
      const settlers: (() => void)[] = [];
      for (const pending of group) {
        try {
          const result = await pending.change(draft.content);
          settlers.push(() => pending.resolve(result));
        } catch (error) {
          settlers.push(() => pending.reject(error));
        }
      }
      if (this.#hasStrayPut || JSON.stringify(draft.content) !== before) {
        draft.revision++;
        draft.tokens = [randomToken(storage.random).slice(8), ...draft.tokens.slice(0, tokensKept - 1)];
        const winner = await this.#write(draft, stored?.version);
        this.#hasStrayPut = false;
        if (winner) {
          stored = winner;
          continue;
        }
      }
      this.#announce(draft);
      for (const settle of settlers) settle();
      return;
    }
    throw new StorageError("unavailable", `The ${format.name} at "${key}" was changed by others on every try.`);
  }

  /** Resolves with nothing if the draft was stored, or with the other writer's value if it never can be. */
  async #write(draft: Envelope<Content>, ifVersion: string | undefined): Promise<StoredValue | undefined> {
    const { storage, key, format } = this.#options;
    const text = encodeDocument(this.#format, draft);
    let failure: unknown;
    this.#hasStrayPut = true;
    for (let puts = 0; puts < putsMax; puts++) {
      try {
        await storage.state.put(key, text, ifVersion);
        return undefined;
      } catch (error) {
        failure = error;
      }
      const stored = await readKey(storage.state, key);
      const found = this.#decode(stored);
      // Nothing has landed, though the failed put still may. The same text under the same condition lands only once.
      if (found.revision < draft.revision) continue;
      const token = found.tokens[found.revision - draft.revision];
      if (token === undefined) break;
      return token === draft.tokens[0] ? undefined : stored;
    }
    throw new StorageError("unavailable", `Could not write the ${format.name} at "${key}": ${describeError(failure)}`);
  }

  #decode(stored: StoredValue | undefined): Envelope<Content> {
    if (stored === undefined) return { revision: 0, tokens: [], content: this.#options.initial() };
    return decodeDocument(this.#format, this.#options.key, stored.value);
  }

  #announce({ revision, content }: Envelope<Content>): void {
    if (revision < this.#newestRevision) return;
    this.#newestRevision = revision;
    this.#options.onContent?.(content);
  }
}

/** Building a schema is slow, and thousands of documents share a few formats. */
const envelopes = new WeakMap<z.ZodType, z.ZodType>();

function envelopeOf<Content>(content: z.ZodType<Content>): z.ZodType<Envelope<Content>> {
  const schema = envelopes.get(content) ?? z.object({ revision: z.int(), tokens: z.array(z.string()), content });
  envelopes.set(content, schema);
  return schema as z.ZodType<Envelope<Content>>;
}

export async function readKey(state: StateStore, key: string): Promise<StoredValue | undefined> {
  try {
    return await state.get(key);
  } catch (error) {
    throw new StorageError("unavailable", `Could not read "${key}" from the state store: ${describeError(error)}`);
  }
}
