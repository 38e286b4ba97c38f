import type { AgentApi } from "@drasi-agent-router/admin";
import { ContractError, Operation, parseCatalog } from "@drasi-agent-router/contracts";
import { AdminError, describeError, readKey, type StateStore, StorageError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { type AgentContext, storageKey } from "../context.ts";
import { type Intent, intentStatuses } from "./intent.ts";
import { type IntentStore, outcomeFields } from "./intent-store.ts";

const { category, ...outcome } = outcomeFields;
const intentSchema = z.strictObject({
  query_id: z.string().min(1),
  operations: z
    .array(Operation)
    .min(1)
    .refine((each) => new Set(each).size === each.length),
  instructions: z.string(),
  catalog_snapshot: z.unknown(),
  incarnation: z
    .string()
    .min(1)
    .refine((text) => !/\p{Surrogate}/u.test(text)),
  status: z.enum(intentStatuses),
  last_outcome: z.strictObject({ ...outcome, error_category: category.default(null) }).nullish(),
});
const documentSchema = z.strictObject({
  format_version: z.literal(1),
  scope: z.strictObject({ router_id: z.string(), namespace: z.string(), app_id: z.string(), agent_name: z.string() }),
  // z.record would drop a query named __proto__.
  intents: z.custom<object>((value) => typeof value === "object" && value !== null && !Array.isArray(value)),
});

const invalid = (fault: string): AdminError => new AdminError("invalid_arguments", `The document ${fault}`);
const scopeOf = ({ routerId, subscriber }: AgentContext): Record<string, string> => ({
  router_id: routerId,
  ...subscriber,
});

/** The intents as the Python agent stores them. It has no place for their other options. */
export function pythonDocument(context: AgentContext, intents: readonly Intent[]): AgentApi["exportIntents"]["answer"] {
  const describe = ({
    queryId,
    operations,
    instructions,
    query,
    incarnation,
    status,
    lastOutcome: last,
  }: Intent): object => ({
    query_id: queryId,
    operations,
    instructions,
    catalog_snapshot: { protocol_version: 1, router_id: context.routerId, queries: [query] },
    incarnation,
    status,
    last_outcome: last && { operation: last.operation, outcome: last.outcome, error_category: last.category },
  });
  const described = Object.fromEntries(intents.map((intent) => [intent.queryId, describe(intent)]));
  return { format_version: 1, scope: scopeOf(context), intents: described };
}

/** Takes an object or its JSON. Throws an `AdminError` unless the whole document is valid, and is this agent's. */
export function readPythonIntents(context: AgentContext, document: unknown): Intent[] {
  const { data, error } = documentSchema.safeParse(unquoted(document));
  if (error)
    throw invalid(
      `is not a Python agent's, of format_version 1: see ${error.issues[0]?.path.join(".") || "its fields"}.`,
    );
  const own = scopeOf(context);
  const [field] = Object.entries(data.scope).find(([name, value]) => own[name] !== value) ?? [];
  if (field) throw invalid(`is another agent's: its scope.${field} is not ${JSON.stringify(own[field])}.`);
  return Object.entries(data.intents).map(([queryId, fields]) => readIntent(context.routerId, queryId, fields));
}

/** Gives an agent with no intents document of its own those that a Python agent left, whose document is only read. */
export async function takeOverPythonIntents(context: AgentContext, store: IntentStore, keyPrefix = ""): Promise<void> {
  const { backend, inbox, log } = context;
  if (await readKey(backend.state, storageKey(context, "intents"))) return;
  const key = `${keyPrefix}drasi:intent:${inbox}`;
  const stored = await readPythonKey(backend.state, key);
  if (!stored) return;
  let intents: Intent[];
  try {
    intents = readPythonIntents(context, stored.value);
  } catch (error) {
    if (!(error instanceof AdminError)) throw error;
    throw new StorageError("corrupt", `The Python agent's intents at "${key}" cannot be taken over. ${error.message}`);
  }
  const isFirst = await store.update((draft) => {
    // The mark keeps a slower replica from bringing back what has been unsubscribed since.
    if (draft.tookOverAt !== undefined || draft.intents.length > 0) return false;
    Object.assign(draft, { intents: structuredClone(intents), tookOverAt: backend.clock.now() });
    return true;
  });
  if (isFirst) log.warn({ count: intents.length }, "Took over the Python agent's intents.");
}

/**
 * Python saves with a partition key, without which Cosmos DB finds nothing, and with a content type, which makes
 * a Redis that has JSON store the value as a type that a plain read fails on. The content type is sent only after such
 * a failure, because with it that Redis fails on a key that is missing, or that was saved before it had JSON.
 */
async function readPythonKey(state: StateStore, key: string): Promise<{ value: string } | undefined> {
  try {
    return await state
      .get(key, { partitionKey: key })
      .catch(() => state.get(key, { partitionKey: key, contentType: "application/json" }));
  } catch (error) {
    throw new StorageError("unavailable", `Could not read "${key}" from the state store: ${describeError(error)}`);
  }
}

function readIntent(routerId: string, queryId: string, fields: unknown): Intent {
  const place = `the intent for ${JSON.stringify(queryId)}`;
  const { data, error } = intentSchema.safeParse(fields);
  if (error) throw invalid(`is not valid in ${place}: see ${error.issues[0]?.path.join(".") || "its fields"}.`);
  if (data.query_id !== queryId) throw invalid(`has another query_id in ${place}.`);
  let query: Intent["query"] | undefined;
  try {
    query = parseCatalog(data.catalog_snapshot, routerId).queries.find(({ query_id }) => query_id === queryId);
  } catch (fault) {
    throw fault instanceof ContractError ? invalid(`has a bad catalog_snapshot in ${place}. ${fault.message}`) : fault;
  }
  if (!query) throw invalid(`has a catalog_snapshot without its own query in ${place}.`);
  const { instructions, incarnation, status, last_outcome: last } = data;
  const operations = (["i", "u", "d"] as const).filter((op) => data.operations.includes(op));
  const lastOutcome = last ? { operation: last.operation, outcome: last.outcome, category: last.error_category } : null;
  const rows = { followsRows: false, startsFromCurrent: false };
  const options = { handling: {}, hasCode: false, isFixed: false, expiresAt: null, ...rows };
  return { queryId, operations, instructions, ...options, incarnation, status, query, lastOutcome };
}

function unquoted(document: unknown): unknown {
  try {
    return typeof document === "string" ? unquoted(JSON.parse(document.replace(/^\uFEFF/, ""))) : document;
  } catch {
    throw invalid("is not JSON.");
  }
}
