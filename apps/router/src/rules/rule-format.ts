import { hash } from "node:crypto";
import { Subscriber } from "@drasi-agent-router/contracts";
import { type DocumentFormat, StorageError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { subscriberKey } from "./rule.ts";

export type StoredRule = [queryId: string, operations: string, incarnation: string];

export interface SubscriberEntry {
  id: [namespace: string, appId: string, agentName: string];
  rules: StoredRule[];
  /** When an operator retired the subscriber. An entry with this mark stays when its rules go. */
  retired_at_ms?: number | undefined;
}

export interface Bucket {
  /**
   * Raised by every request, even one that alters no rule. So each request writes, and an earlier write of
   * unknown fate can no longer land after the request has been answered.
   */
  fence: number;
  subscribers: SubscriberEntry[];
}

export interface Manifest {
  /** Null until the buckets are ready for use. */
  layout: { router_id: string; bucket_count: number } | null;
}

/** At 100,000 rules a bucket is about 10 KB, and start-up makes only this many reads however many rules there are. */
export const newBucketCount = 1024;

// A bucket is checked on every request, and a schema per rule would cost more than the rest of the request.
const isText = (value: unknown): boolean => typeof value === "string" && value !== "";
const isTriple = (value: unknown): value is [string, string, string] =>
  Array.isArray(value) && value.length === 3 && value.every(isText);
const isRule = (value: unknown): boolean => isTriple(value) && /^i?u?d?$/.test(value[1]);
const isEntry = (entry: Partial<SubscriberEntry> | null): boolean =>
  isTriple(entry?.id) &&
  Array.isArray(entry.rules) &&
  entry.rules.every(isRule) &&
  (entry.retired_at_ms === undefined || Number.isSafeInteger(entry.retired_at_ms));

export const bucketFormat: DocumentFormat<Bucket> = {
  name: "rule bucket",
  version: 1,
  schema: z.strictObject({
    fence: z.int(),
    subscribers: z.custom<SubscriberEntry[]>((entries) => Array.isArray(entries) && entries.every(isEntry)),
  }),
};

export const manifestFormat: DocumentFormat<Manifest> = {
  name: "rule manifest",
  version: 1,
  schema: z.strictObject({
    layout: z.strictObject({ router_id: z.string(), bucket_count: z.int().min(1).max(65_536) }).nullable(),
  }),
};

export function ruleKey(routerId: string, part: number | "manifest" | "changes"): string {
  return `drasi-agent-router:rules:${hash("sha256", routerId).slice(0, 32)}:${part}`;
}

export function bucketOf(subscriber: Subscriber, bucketCount: number): number {
  return Number.parseInt(hash("sha256", subscriberKey(subscriber)).slice(0, 8), 16) % bucketCount;
}

export function subscriberOf({ id: [namespace, app_id, agent_name] }: SubscriberEntry): Subscriber {
  return { namespace, app_id, agent_name };
}

/** The checks that are too slow for every request, made once at start-up. */
export function auditBucket(bucket: Bucket, place: { key: string; index: number; bucketCount: number }): void {
  const seen = new Set<string>();
  for (const entry of bucket.subscribers) {
    const subscriber = subscriberOf(entry);
    const key = subscriberKey(subscriber);
    const isSound =
      !seen.has(key) &&
      Subscriber.safeParse(subscriber).success &&
      bucketOf(subscriber, place.bucketCount) === place.index &&
      new Set(entry.rules.map(([queryId]) => queryId)).size === entry.rules.length &&
      entry.rules.every((rule) => rule.every((field) => field.isWellFormed()));
    if (!isSound) {
      const fault = "holds a subscriber or rule that is invalid, repeated or out of place";
      throw new StorageError("corrupt", `The rule bucket stored at "${place.key}" ${fault}. It was left as it is.`);
    }
    seen.add(key);
  }
}
