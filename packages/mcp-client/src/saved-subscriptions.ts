import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { type DocumentFormat, decodeDocument, encodeDocument, StorageError } from "@drasi-agent-router/runtime";
import { z } from "zod";

/** Keeps one JSON document. The client never has two saves in flight. */
export interface SubscriptionStore {
  load(): Promise<string | undefined>;
  save(document: string): Promise<void>;
}

export interface Saved {
  subscribed_queries: { name: string; uri: string }[];
  last_connected: string | null;
  /** How many connections there have been. */
  session_sequence: number;
}

const format: DocumentFormat<Saved> = {
  name: "list of subscriptions",
  version: 1,
  schema: z.object({
    subscribed_queries: z.array(z.object({ name: z.string(), uri: z.string() })),
    last_connected: z.string().nullable(),
    session_sequence: z.int().min(0),
  }),
};

export interface SavedSubscriptions {
  load(): Promise<Saved | undefined>;
  save(saved: Saved): Promise<void>;
}

export function savedSubscriptions(
  given: string | SubscriptionStore | false | undefined,
  url: URL,
): SavedSubscriptions {
  if (given === false) return { load: async () => undefined, save: async () => {} };
  const chosen =
    given ?? `.drasi/subscriptions-${createHash("sha256").update(url.href).digest("hex").slice(0, 12)}.json`;
  const place = typeof chosen === "string" ? resolve(chosen) : "store";
  const store = typeof chosen === "string" ? fileStore(place) : chosen;
  return {
    async load() {
      // Trimming also takes off a byte-order mark.
      const text = (await store.load())?.trim();
      return text ? decodeDocument(format, place, text) : undefined;
    },
    save: async (saved) => store.save(encodeDocument(format, saved)),
  };
}

function fileStore(path: string): SubscriptionStore {
  const failure = (verb: string, error: unknown): StorageError =>
    new StorageError("unavailable", `The subscriptions at "${path}" could not be ${verb} (${Object(error).code}).`);
  return {
    load: () =>
      readFile(path, "utf8").catch((error) => {
        if (error.code === "ENOENT") return undefined;
        throw failure("read", error);
      }),
    async save(document) {
      const draft = `${path}.${randomUUID()}`;
      try {
        await mkdir(dirname(path), { recursive: true });
        await writeFile(draft, `${document}\n`, { flush: true });
        await rename(draft, path);
      } catch (error) {
        await rm(draft, { force: true }).catch(() => {});
        throw failure("saved", error);
      }
    },
  };
}
