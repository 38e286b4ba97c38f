import { createHash } from "node:crypto";
import type { ChangeEvent } from "../intake/packed-event.ts";
import { partCharsMax, runsOf } from "./change-lines.ts";
import {
  type Body,
  type ChangesEntry,
  type Entry,
  endOf,
  type Head,
  type Item,
  type Mark,
  namesOf,
  partFormat,
  type Range,
  type Staged,
  type TextEntry,
} from "./format.ts";
import { summarizeKeys } from "./key-filter.ts";
import { charsOf, entryOverheadBytes, needsSeal, openChars, seal } from "./seal.ts";
import { discard, newStaged, unstage } from "./staging.ts";
import type { Tree } from "./tree.ts";

/** What the owner wants to know later of the time at which an event came. It is stored once for events in a row. */
export interface EventContext {
  /** The same only for the same text. */
  readonly id: string;
  readonly text: string;
}

export interface AppendOptions {
  /** When the event came. It is kept with this time, or with that of the entry before it if that is later. */
  readonly at?: number | undefined;
  readonly context?: EventContext | undefined;
  /** The event is kept once this gives true, and not at all if it gives false. The write is prepared meanwhile. */
  readonly onlyIf?: Promise<boolean> | undefined;
}

export interface WriterOwner {
  /** The query's key columns, if it has any. */
  key(): readonly string[] | undefined;
  /** Told the history's size after each append. */
  onSize(bytes: number): void;
}

interface NewEntry {
  readonly fields: Omit<ChangesEntry, "end" | "body"> | Pick<TextEntry, "kind">;
  readonly count: number;
  readonly text: string;
}

type EventIdentity = Pick<ChangesEntry, "sequence" | "sourceTimeMs" | "fingerprint">;

/** Texts as they are stored, and the documents that were written for them. */
interface Stored {
  readonly bodies: readonly Body[];
  readonly staged?: Staged;
}

const inlineCharsMax = 8 * 1024;
/** Past this, appends wait for entries to be sealed. */
const openCharsLimit = 64 * 1024;

/** Adds entries to a history. Any number of processes may do so at once. */
export class HistoryWriter {
  readonly #tree: Tree;
  readonly #owner: WriterOwner;
  #sealing: Promise<void> | undefined;
  #contextId: string | undefined;

  constructor(tree: Tree, owner: WriterOwner) {
    this.#tree = tree;
    this.#owner = owner;
  }

  async appendEvent(event: ChangeEvent, options: AppendOptions): Promise<void> {
    const runs = runsOf(event);
    if (runs.length === 0) return;
    const hash = createHash("sha256");
    for (const { op, text } of runs) hash.update(`\n${op}`).update(text);
    const fingerprint = hash.digest("base64url").slice(0, 12);
    const identity = { sequence: event.sequence, sourceTimeMs: Number(event.sourceTimeMs), fingerprint };
    const entries = runs.map(({ op, position, count, text }): NewEntry => {
      return { fields: { kind: "changes", ...identity, op, position }, count, text };
    });
    await this.#append(entries, options, identity);
  }

  appendText(kind: "gap" | "note", text: string): Promise<void> {
    return this.#append([{ fields: { kind }, count: 1, text }], {});
  }

  async #append(entries: readonly NewEntry[], options: AppendOptions, identity?: EventIdentity): Promise<void> {
    const tree = this.#tree;
    const { context, at = tree.storage.clock.now(), onlyIf } = options;
    let isWanted = onlyIf === undefined;
    const decided = onlyIf?.then((given) => (isWanted = given)).catch(() => false);
    const stored = await this.#store(entries.map(({ text }) => text));
    const placed = entries.map(({ fields, count, text }, index) => {
      const body = stored.bodies[index] as Body;
      const keys = fields.kind === "changes" && "parts" in body ? summarizeKeys(text, this.#owner.key()) : undefined;
      return {
        fields: { ...fields, body, ...(keys && { keys }) },
        size: { count, at, bytes: Buffer.byteLength(text) },
      };
    });
    const weight = placed.reduce((sum, { fields }) => sum + charsOf(fields), 0);
    let storedContext: Stored | undefined;
    for (;;) {
      if (context && context.id !== this.#contextId) storedContext ??= await this.#store([context.text]);
      const outcome = await tree.updateHead(async (head) => {
        this.#contextId = head.context?.id;
        // To wait in here would hold up every other write to the head.
        if (!isWanted) return { kind: "undecided" } as const;
        if (identity && (await this.#has(head, identity))) return { kind: "copy" } as const;
        if (openChars(head) > openCharsLimit) return { kind: "full" } as const;
        const isNewContext = context !== undefined && context.id !== head.context?.id;
        const [contextBody] = storedContext?.bodies ?? [];
        if (isNewContext && !contextBody) return { kind: "needs_context" } as const;
        // On a copy, so that the head is unchanged if either has expired.
        const draft = { ...head, staged: [...head.staged] };
        for (const staged of [stored.staged, isNewContext && storedContext?.staged]) {
          if (staged) unstage(tree, draft, staged);
        }
        head.staged = draft.staged;
        if (isNewContext && contextBody) replaceContext(head, context, contextBody, at);
        for (const { fields, size } of placed) push(head, fields, size);
        this.#contextId = head.context?.id;
        const bytes = endOf(head).bytes - head.floor.bytes;
        return { kind: "kept", isNewContext, bytes, needsSeal: needsSeal(head) } as const;
      }, weight);

      if (outcome.kind === "undecided" && (await decided)) continue;
      if (outcome.kind === "full") await this.#seal();
      if (outcome.kind === "full" || outcome.kind === "needs_context") continue;
      const isKept = outcome.kind === "kept";
      const unused = [!isKept && stored.staged, !(isKept && outcome.isNewContext) && storedContext?.staged];
      // The entries are safe. What fails from here on is made up for by a later append or trim.
      for (const staged of unused) if (staged) await discard(tree, staged).catch(() => {});
      if (isKept && outcome.needsSeal) await this.#seal().catch(() => {});
      if (isKept) this.#owner.onSize(outcome.bytes);
      return;
    }
  }

  async #store(texts: readonly string[]): Promise<Stored> {
    const tree = this.#tree;
    if (texts.reduce((sum, { length }) => sum + length, 0) <= inlineCharsMax) {
      return { bodies: texts.map((text) => ({ text })) };
    }
    const parts = texts.map(partsOf);
    const staged = newStaged(tree, parts.flat().length);
    await tree.updateHead((head) => void head.staged.push(staged));
    const names = namesOf(staged);
    for (const [index, text] of parts.flat().entries()) await tree.create(partFormat, names[index] as string, { text });
    return { bodies: parts.map(({ length }) => ({ parts: names.splice(0, length) })), staged };
  }

  /** A new event is past every node's range, so the search for it reads nothing. */
  async #has(head: Head, { sequence, sourceTimeMs, fingerprint }: EventIdentity): Promise<boolean> {
    const isWithin = (value: number, range: Range | undefined): boolean =>
      range !== undefined && range[0] <= value && value <= range[1];
    const isWanted = (item: Item): boolean =>
      item.kind === "link"
        ? isWithin(Number(sequence), item.sequences) && isWithin(sourceTimeMs, item.sourceTimes)
        : item.kind === "changes" &&
          item.fingerprint === fingerprint &&
          item.sequence === sequence &&
          item.sourceTimeMs === sourceTimeMs;
    if (!head.items.some(isWanted)) return false;
    for await (const { entry } of this.#tree.walk(head, { isWanted })) if (entry.kind === "changes") return true;
    return false;
  }

  #seal(): Promise<void> {
    this.#sealing ??= seal(this.#tree, this.#owner.key()).finally(() => (this.#sealing = undefined));
    return this.#sealing;
  }
}

function partsOf(text: string): string[] {
  return Array.from({ length: Math.ceil(text.length / partCharsMax) }, (_, index) =>
    text.slice(index * partCharsMax, (index + 1) * partCharsMax),
  );
}

function replaceContext(head: Head, { id, text }: EventContext, body: Body, at: number): void {
  const old = head.context;
  if (old) push(head, { kind: "context", body: old.body }, { count: 1, at, bytes: old.bytes });
  head.context = { id, body, bytes: Buffer.byteLength(text) };
}

function push(
  head: Head,
  fields: NewEntry["fields"] & { body: Body },
  { count, at, bytes }: { count: number; at: number; bytes: number },
): void {
  const start = endOf(head);
  const beginsGap = fields.kind === "gap" && "text" in fields.body && fields.body.text === "";
  const end: Mark = {
    ...((beginsGap || (start.isInGap && fields.kind !== "changes")) && { isInGap: true }),
    offset: start.offset + count,
    at: Math.max(start.at, Math.floor(at)),
    bytes: start.bytes + bytes + entryOverheadBytes,
  };
  head.items.push({ ...fields, end } satisfies Entry);
}
