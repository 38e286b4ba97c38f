import {
  type DocumentFormat,
  decodeDocument,
  describeError,
  encodeDocument,
  randomToken,
  readKey,
  SharedDocument,
  type Storage,
  StorageError,
} from "@drasi-agent-router/runtime";
import {
  type Body,
  type Entry,
  emptyHead,
  type Head,
  headFormat,
  type Item,
  type Mark,
  nodeFormat,
  partFormat,
  type TreeNode,
} from "./format.ts";

export interface PlacedEntry {
  readonly start: Mark;
  readonly entry: Entry;
}

export interface Walk {
  /** An entry is given, and a link followed, only if this is true of it. */
  isWanted(item: Item, start: Mark): boolean;
  readonly isNewestFirst?: boolean | undefined;
}

const rewritesMax = 10;
const groupCharsMax = 32 * 1024;

/** The documents of one query's history. None is cached, so that a row erased by one replica is gone for all. */
export class Tree {
  readonly storage: Storage;
  readonly #key: string;
  readonly #head: SharedDocument<Head>;

  constructor({ storage, key, onRollback }: { storage: Storage; key: string; onRollback: () => void }) {
    this.storage = storage;
    this.#key = key;
    this.#head = new SharedDocument<Head>({
      storage,
      key,
      format: headFormat,
      initial: emptyHead,
      groupWeightMax: groupCharsMax,
      onRollback,
      async prepare(head) {
        if (head.id !== "") return;
        head.id = randomToken(storage.random);
        head.start = head.floor = { ...head.start, at: Math.floor(storage.clock.now()) };
      },
    });
  }

  /** Begins the history if it has not begun, since every cursor holds its ID. */
  async readHead(): Promise<Head> {
    const head = await this.#head.read();
    return head.id === "" ? this.updateHead((draft) => structuredClone(draft)) : head;
  }

  updateHead<Result>(change: (head: Head) => Result | Promise<Result>, chars = 0): Promise<Result> {
    return this.#head.update(change, chars);
  }

  /** A node that is no longer stored is given as one gap. */
  async *walk(node: TreeNode, walk: Walk): AsyncGenerator<PlacedEntry> {
    const placed = node.items.map((item, index) => ({ item, start: node.items[index - 1]?.end ?? node.start }));
    for (const { item, start } of walk.isNewestFirst ? placed.reverse() : placed) {
      if (!walk.isWanted(item, start)) continue;
      const child = item.kind === "link" ? await this.read(nodeFormat, item.name) : undefined;
      if (child) yield* this.walk(child, walk);
      else yield { start, entry: item.kind === "link" ? { kind: "gap", end: item.end, body: { text: "" } } : item };
    }
  }

  async first(node: TreeNode, isWanted: Walk["isWanted"]): Promise<PlacedEntry | undefined> {
    return (await this.walk(node, { isWanted }).next()).value;
  }

  /** Gives nothing if a part is no longer stored. Only one long row has several parts, and an empty one erases it. */
  async textOf(body: Body): Promise<string | undefined> {
    if ("text" in body) return body.text;
    const parts = await Promise.all(body.parts.map(async (name) => (await this.read(partFormat, name))?.text));
    if (parts.includes(undefined)) return undefined;
    return parts.includes("") ? "" : parts.join("");
  }

  async read<Content>(format: DocumentFormat<Content>, name: string): Promise<Content | undefined> {
    const key = this.#keyOf(name);
    const stored = await readKey(this.storage.state, key);
    return stored && decodeDocument(format, key, stored.value);
  }

  async create<Content extends object>(format: DocumentFormat<Content>, name: string, content: Content): Promise<void> {
    const text = encodeDocument(format, content);
    await this.storage.state.put(this.#keyOf(name), text, undefined).catch(unavailable(`write a ${format.name}`));
  }

  /** `change` alters the content and says whether it did. It may run several times. Resolves with the content. */
  async rewrite<Content extends object>(
    format: DocumentFormat<Content>,
    name: string,
    change: (content: Content) => boolean | Promise<boolean>,
  ): Promise<Content | undefined> {
    const key = this.#keyOf(name);
    for (let tries = 1; ; tries++) {
      const stored = await readKey(this.storage.state, key);
      const content = stored && decodeDocument(format, key, stored.value);
      if (!content || !(await change(content))) return content;
      try {
        await this.storage.state.put(key, encodeDocument(format, content), stored.version);
        return content;
      } catch (error) {
        if (tries === rewritesMax) unavailable(`rewrite a ${format.name}`)(error);
      }
    }
  }

  async delete(names: readonly string[]): Promise<void> {
    for (const name of names) await this.storage.state.delete(this.#keyOf(name)).catch(unavailable("trim a history"));
  }

  #keyOf(name: string): string {
    return `${this.#key}:${name}`;
  }
}

function unavailable(action: string): (error: unknown) => never {
  return (error) => {
    throw new StorageError("unavailable", `Could not ${action}: ${describeError(error)}`);
  };
}
