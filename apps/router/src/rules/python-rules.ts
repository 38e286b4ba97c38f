import { hash } from "node:crypto";
import type { StoredRule } from "@drasi-agent-router/admin";
import { agentInboxTopic, ContractError, parse, SubscribeRequest } from "@drasi-agent-router/contracts";
import { type Logger, readKey, type SharedDocument, type StateStore, StorageError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { readEach } from "./read-each.ts";
import { packOperations, type Rule, RuleError, subscriberKey, unpackOperations } from "./rule.ts";
import { type Bucket, bucketOf, type SubscriberEntry } from "./rule-format.ts";

const documentSchema = z.strictObject({
  format_version: z.literal(1),
  router_id: z.string(),
  rules: z.array(z.looseObject({ topic_name: z.string() })),
});

/** The rules as the Python router stores them, in the order in which the protocol lists them. */
export function pythonDocument(
  routerId: string,
  rules: Rule[],
): { format_version: 1; router_id: string; rules: StoredRule[] } {
  const describe = (rule: Rule): StoredRule => ({
    query_id: rule.queryId,
    operations: unpackOperations(rule.operations),
    subscriber: rule.subscriber,
    subscription_incarnation: rule.incarnation,
    topic_name: agentInboxTopic(routerId, rule.subscriber),
  });
  return { format_version: 1, router_id: routerId, rules: rules.sort(byQueryAndSubscriber).map(describe) };
}

/** Throws a `RuleError` unless the whole document is valid, and is this router's. */
export function readPythonRules(routerId: string, document: unknown): Rule[] {
  const invalid = (fault: string): RuleError => new RuleError("invalid_arguments", `The document ${fault}`);
  const { data, error } = documentSchema.safeParse(document);
  if (error)
    throw invalid(
      `is not a Python router's, of format_version 1: see ${error.issues[0]?.path.join(".") || "its fields"}.`,
    );
  if (data.router_id !== routerId) throw invalid(`is that of another router than ${routerId}.`);
  const seen = new Set<string>();
  return data.rules.map(({ topic_name, ...fields }, index) => {
    try {
      const { query_id: queryId, subscriber, operations, subscription_incarnation } = parse(SubscribeRequest, fields);
      if (topic_name !== agentInboxTopic(routerId, subscriber))
        throw invalid(`has the wrong topic_name in rules.${index}.`);
      if (seen.size === seen.add(JSON.stringify([queryId, subscriberKey(subscriber)])).size) {
        throw invalid(`repeats a rule in rules.${index}.`);
      }
      return { queryId, subscriber, operations: packOperations(operations), incarnation: subscription_incarnation };
    } catch (fault) {
      throw fault instanceof ContractError ? invalid(`is not valid in rules.${index}. ${fault.message}`) : fault;
    }
  });
}

/** What a Python router with this ID left in the store, if one did. Rejects with a `StorageError`. */
export async function storedPythonRules(routerId: string, state: StateStore): Promise<Rule[] | undefined> {
  const key = `drasi-agent-router:subscriptions:${hash("sha256", routerId)}`;
  const stored = await readKey(state, key);
  try {
    return stored && readPythonRules(routerId, JSON.parse(stored.value));
  } catch (error) {
    const fault = error instanceof RuleError ? error.message : "The document is not JSON.";
    throw new StorageError("corrupt", `The Python router's rules at "${key}" cannot be taken over. ${fault}`);
  }
}

function byQueryAndSubscriber(a: Rule, b: Rule): number {
  return (
    byCodePoint(a.queryId, b.queryId) ||
    byCodePoint(a.subscriber.namespace, b.subscriber.namespace) ||
    byCodePoint(a.subscriber.app_id, b.subscriber.app_id) ||
    byCodePoint(a.subscriber.agent_name, b.subscriber.agent_name)
  );
}

/** The order of UTF-8 bytes. JavaScript's own differs from it past U+FFFF. */
function byCodePoint(a: string, b: string): number {
  if (a === b) return 0;
  let index = 0;
  while (a[index] === b[index]) index++;
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
}

/**
 * Leaves the fences at zero, so it is safe to repeat after a crash. A bucket that has served
 * a request is left alone, since a slow replica must not bring back a rule that another has since removed.
 */
export async function takeOver(
  documents: readonly SharedDocument<Bucket>[],
  rules: readonly Rule[],
  log: Logger,
): Promise<void> {
  const buckets = documents.map(() => new Map<string, SubscriberEntry>());
  for (const { subscriber, queryId, operations, incarnation } of rules) {
    const [entries, key] = [buckets[bucketOf(subscriber, documents.length)], subscriberKey(subscriber)];
    const entry = entries?.get(key) ?? {
      id: [subscriber.namespace, subscriber.app_id, subscriber.agent_name],
      rules: [],
    };
    entry.rules.push([queryId, operations, incarnation]);
    entries?.set(key, entry);
  }
  await readEach([...documents.entries()], ([index, document]) =>
    document.update((bucket) => {
      if (bucket.fence === 0) bucket.subscribers = [...(buckets[index]?.values() ?? [])];
    }),
  );
  log.info({ rules: rules.length }, "Took over the Python router's rules. Its document is unchanged.");
}
