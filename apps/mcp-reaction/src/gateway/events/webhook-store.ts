import {
  type DocumentFormat,
  decodeDocument,
  describeError,
  encodeDocument,
  KeyedTurns,
  type Logger,
  readKey,
  SharedDocument,
  type Storage,
  StorageError,
} from "@drasi-agent-router/runtime";
import type { WebhookSubscriptionRecord } from "@modelcontextprotocol/server/ext/events";
import pLimit from "p-limit";
import { z } from "zod";

export interface Progress {
  /** The endpoint has answered for every event before this, or is owed a gap. */
  readonly cursor: string;
  readonly isGapOwed: boolean;
}

export interface StoredWebhook extends Progress {
  readonly record: WebhookSubscriptionRecord;
  /** The principal's, as of its latest subscribe or refresh. */
  readonly grants: readonly string[];
  /** What `Auth.credentialOf` gave then. */
  readonly credential: string;
}

const indexFormat: DocumentFormat<{ names: string[] }> = {
  name: "list of webhook subscriptions",
  version: 1,
  schema: z.object({ names: z.array(z.string()) }),
};

const webhookFormat: DocumentFormat<StoredWebhook> = {
  name: "webhook subscription",
  version: 1,
  schema: z.object({
    record: z.object({
      id: z.string(),
      principal: z.string(),
      name: z.string(),
      arguments: z.record(z.string(), z.unknown()),
      url: z.string(),
      secret: z.string(),
      previousSecret: z.object({ secret: z.string(), expiresAt: z.number() }).optional(),
      expiresAt: z.number(),
      createdAt: z.number(),
    }),
    grants: z.array(z.string()),
    credential: z.string(),
    cursor: z.string(),
    isGapOwed: z.boolean(),
  }),
};

const indexKey = "drasi-mcp-reaction:webhooks";
const loadsAtOnceMax = 16;

/** A subscription that is made again gets a new document, since a store may reuse a deleted key's versions. */
const nameOf = ({ id, createdAt }: WebhookSubscriptionRecord): string => `${id}.${createdAt}`;
const keyOf = (name: string): string => `${indexKey}:${name}`;

/**
 * Webhook subscriptions, read once and then written through. Each has its own document, and is in the index for as long
 * as that may exist. Writes reject with a `StorageError`.
 */
export class WebhookStore {
  readonly #storage: Storage;
  readonly #log: Logger;
  readonly #index: SharedDocument<{ names: string[] }>;
  readonly #webhooks = new Map<string, StoredWebhook>();
  readonly #turns = new KeyedTurns();

  constructor(storage: Storage, log: Logger) {
    this.#storage = storage;
    this.#log = log;
    this.#index = new SharedDocument({ storage, key: indexKey, format: indexFormat, initial: () => ({ names: [] }) });
  }

  get all(): ReadonlyMap<string, StoredWebhook> {
    return this.#webhooks;
  }

  /** A damaged subscription is logged and left as it is, and does not stop the others. */
  async load(): Promise<void> {
    const { names } = await this.#index.read();
    const stored = await pLimit(loadsAtOnceMax).map(names, (name) => readKey(this.#storage.state, keyOf(name)));
    this.#webhooks.clear();
    for (const [index, name] of names.entries()) {
      const text = stored[index]?.value;
      const webhook = text === undefined ? undefined : this.#decode(name, text);
      if (text === undefined) await this.#erase(name);
      if (!webhook) continue;
      // A subscribe that seemed to fail may have been stored, before the one that succeeded.
      const earlier = this.#webhooks.get(webhook.record.id);
      if (earlier) await this.#erase(nameOf(earlier.record));
      this.#webhooks.set(webhook.record.id, webhook);
    }
  }

  /** A subscription that is there already keeps its progress. */
  put(webhook: StoredWebhook): Promise<void> {
    const { id } = webhook.record;
    return this.#turns.run(id, async () => {
      const name = nameOf(webhook.record);
      const { cursor, isGapOwed } = this.#webhooks.get(id) ?? webhook;
      await this.#index.update(({ names }) => {
        if (!names.includes(name)) names.push(name);
      });
      await this.#write({ ...webhook, cursor, isGapOwed });
    });
  }

  saveProgress(id: string, progress: Progress): Promise<void> {
    return this.#turns.run(id, async () => {
      const webhook = this.#webhooks.get(id);
      if (webhook) await this.#write({ ...webhook, ...progress });
    });
  }

  /** Resolves with whether there was such a subscription. */
  delete(id: string): Promise<boolean> {
    return this.#turns.run(id, async () => {
      const webhook = this.#webhooks.get(id);
      if (webhook) await this.#erase(nameOf(webhook.record));
      return this.#webhooks.delete(id);
    });
  }

  /** Drops an expired subscription at once. If the store fails, its document stays until the next start. */
  expire(record: WebhookSubscriptionRecord): void {
    this.#webhooks.delete(record.id);
    this.#turns
      .run(record.id, () => this.#erase(nameOf(record)))
      .catch((error: unknown) =>
        this.#log.warn({ cause: describeError(error) }, "Could not erase an expired webhook."),
      );
  }

  /** Waits for the writes under way. */
  settled(): Promise<void> {
    return this.#turns.settled();
  }

  #decode(name: string, text: string): StoredWebhook | undefined {
    try {
      return decodeDocument(webhookFormat, keyOf(name), text);
    } catch (error) {
      this.#log.error({ cause: describeError(error) }, "Could not load a webhook subscription.");
      return undefined;
    }
  }

  async #write(webhook: StoredWebhook): Promise<void> {
    const { state } = this.#storage;
    const key = keyOf(nameOf(webhook.record));
    const text = encodeDocument(webhookFormat, webhook);
    await state.put(key, text, (await readKey(state, key))?.version).catch(unavailable);
    this.#webhooks.set(webhook.record.id, webhook);
  }

  async #erase(name: string): Promise<void> {
    await this.#storage.state.delete(keyOf(name)).catch(unavailable);
    await this.#index.update((index) => void (index.names = index.names.filter((each) => each !== name)));
  }
}

function unavailable(error: unknown): never {
  throw new StorageError("unavailable", `Could not store a webhook subscription: ${describeError(error)}`);
}
