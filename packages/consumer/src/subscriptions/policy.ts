import type { Intent } from "./intent.ts";
import type { IntentStore, Intents } from "./intent-store.ts";
import { SubscriptionError } from "../subscription-error.ts";
import type { AgentWakeHandler, ResumeHandler } from "../wake.ts";
import { type SpendOptions, type SpendPolicy, spendPolicyOf } from "./spend-options.ts";
import {
  type CheckedSubscribeOptions,
  type Code,
  defined,
  type Handling,
  type QueryOptions,
} from "./subscription-options.ts";
import type { Predicate } from "./where.ts";

/** One subscription's options, with the defaults filled in and its expression compiled. */
export interface Policy {
  readonly key: readonly string[] | undefined;
  readonly coalesce: { readonly quietMs: number; readonly waitMsMax: number } | undefined;
  readonly keyCap: { readonly wakesMax: number; readonly periodMs: number; readonly overCap: "wait" | "dead-letter" };
  readonly priority: number;
  readonly changed: readonly string[] | undefined;
  /** The code's filter, and a model's if there is one. */
  readonly where: Predicate | undefined;
  readonly catchUp: NonNullable<Handling["catchUp"]>;
  readonly stale: NonNullable<Handling["stale"]>;
  readonly groups:
    | { readonly by: readonly string[]; readonly concurrency: number; readonly wakesMax: number }
    | undefined;
  readonly spend: SpendPolicy;
  readonly wakes: boolean;
  readonly schema: Code["schema"];
  readonly onWake: AgentWakeHandler;
}

/** What the agent's code says of its subscriptions. */
export interface Declared {
  readonly onWake?: AgentWakeHandler | undefined;
  readonly onResume?: ResumeHandler | undefined;
  readonly spend?: SpendOptions | undefined;
  readonly subscriptions: ReadonlyMap<string, CheckedSubscribeOptions>;
  readonly queries: ReadonlyMap<string, QueryOptions>;
  /** The agent's code is in another process, and is taken to have what each subscription needs. */
  readonly isDetached?: boolean;
}

/** Throws a `SubscriptionError` if the options cannot work together. */
async function compile(options: QueryOptions, agent: Pick<Declared, "onWake" | "spend">): Promise<Policy> {
  const { key, coalesce, keyCap, priority = 0, changed, where, catchUp = "all", schema } = options;
  const { from, stale = "run", groupBy, perGroup, wakes = true } = options;
  const onWake = options.onWake ?? agent.onWake ?? (wakes ? undefined : () => {});
  const refusal = (message: string): SubscriptionError => new SubscriptionError("invalid_arguments", message);
  if (!key && (coalesce || keyCap || catchUp === "latest")) {
    throw refusal('coalesce, keyCap and catchUp: "latest" each need key.');
  }
  const following =
    (from === "current" && 'from: "current"') || (stale !== "run" && "stale") || (!wakes && "wakes: false");
  if (!key && following) throw refusal(`${following} needs key.`);
  if (perGroup && !groupBy) throw refusal("perGroup needs groupBy.");
  if (!onWake) throw refusal("onWake: neither the agent nor the subscription has one.");
  const { concurrency = Infinity, wakesMax = Infinity } = perGroup ?? {};
  const { quietMs = 1_000, waitMsMax = Math.max(10_000, quietMs) } = typeof coalesce === "object" ? coalesce : {};
  return {
    key,
    coalesce: coalesce ? { quietMs, waitMsMax } : undefined,
    keyCap: {
      wakesMax: keyCap?.wakesMax ?? 30,
      periodMs: keyCap?.periodMs ?? 3_600_000,
      overCap: keyCap?.overCap ?? (coalesce ? "wait" : "dead-letter"),
    },
    priority,
    changed,
    // CEL takes a while to load, and most agents never use it.
    where: where === undefined ? undefined : (await import("./where.ts")).compileWhere(where),
    catchUp,
    stale,
    groups: groupBy && { by: groupBy, concurrency, wakesMax },
    spend: spendPolicyOf(wakes ? agent.spend : undefined, options),
    wakes,
    schema,
    onWake,
  };
}

async function withModelWhere(policy: Policy, text: string | undefined): Promise<Policy> {
  if (text === undefined) return policy;
  const { joinModelWhere } = await import("./where.ts");
  return { ...policy, where: joinModelWhere(policy.where, text) };
}

/** For options that belong to no agent. Rejects with a `SubscriptionError` if they cannot work together. */
export async function checkSubscription(
  options: QueryOptions,
  { spend, modelWhere }: { spend: SpendOptions | undefined; modelWhere: string | undefined },
): Promise<void> {
  await withModelWhere(await compile(options, { onWake() {}, spend }), modelWhere);
}

/** Joins what is stored of each subscription to what this process's code says of it. */
export class Policies {
  readonly #settings: Declared;
  readonly #intents: IntentStore;
  readonly #code = new Map<string, Code>();
  readonly #compiled = new Map<string, { readonly source: string; readonly policy: Policy }>();

  constructor(settings: Declared, intents: IntentStore) {
    this.#intents = intents;
    this.#settings = settings;
    for (const [queryId, { schema, onWake }] of settings.subscriptions) this.setCode(queryId, { schema, onWake });
  }

  async check(queryId: string, options: CheckedSubscribeOptions): Promise<void> {
    await this.#compile(queryId, options);
    const from = options.from ?? this.#settings.queries.get(queryId)?.from;
    if (from === "current" && !options.operations.includes("i")) {
      throw new SubscriptionError("invalid_arguments", 'from: "current" gives inserts, so operations needs "i".');
    }
  }

  /** Checks what the agent's code declares, and names the subscription or query that is at fault. */
  async checkDeclared(): Promise<void> {
    const naming = (place: string) => (error: unknown) => {
      throw error instanceof SubscriptionError
        ? new SubscriptionError(error.code, `${place}: ${error.message}`)
        : error;
    };
    for (const [queryId, { where }] of this.#settings.queries) {
      // The rest may depend on what a subscription adds.
      await compile({ where }, { onWake() {} }).catch(naming(`queries.${queryId}`));
    }
    for (const [queryId, options] of this.#settings.subscriptions) {
      await this.check(queryId, options).catch(naming(`subscriptions.${queryId}`));
    }
  }

  /** The query's key columns. For a subscription that has ended, the last that this process knew. */
  keyOf(queryId: string): readonly string[] | undefined {
    const { subscriptions, queries } = this.#settings;
    const intent = this.#intents.latest.get(queryId);
    const options = intent?.handling ?? subscriptions.get(queryId) ?? this.#compiled.get(queryId)?.policy;
    return options?.key ?? queries.get(queryId)?.key;
  }

  /** The key's columns, by query, for each subscription that has one. */
  keys(): Map<string, readonly string[]> {
    const keys = new Map<string, readonly string[]>();
    for (const queryId of this.#intents.latest.keys()) {
      const key = this.keyOf(queryId);
      if (key) keys.set(queryId, key);
    }
    return keys;
  }

  setCode(queryId: string, code: Code): void {
    this.#code.set(queryId, defined(code));
    this.#compiled.delete(queryId);
  }

  /** A subscription is left out while this process lacks its code, and its changes wait. A policy that is unchanged is the same object. */
  async of(intents: Intents): Promise<Map<string, Policy>> {
    const policies = new Map<string, Policy>();
    for (const intent of intents.values()) {
      const policy = await this.#policyOf(intent);
      if (policy) policies.set(intent.queryId, policy);
    }
    return policies;
  }

  async #policyOf({ queryId, handling, hasCode, isFixed, narrowing }: Intent): Promise<Policy | undefined> {
    const { isDetached } = this.#settings;
    // Another version of the agent's code declared it, and only that version knows what to do with it.
    if (isFixed && !isDetached && !this.#settings.subscriptions.has(queryId)) return undefined;
    const source = JSON.stringify([handling, hasCode, narrowing?.where]);
    const known = this.#compiled.get(queryId);
    if (known?.source === source) return known.policy;
    const needsCode = hasCode && !isDetached;
    const code = needsCode ? this.#code.get(queryId) : {};
    if (!code || (needsCode && Object.keys(code).length === 0)) return undefined;
    try {
      const policy = await withModelWhere(await this.#compile(queryId, { ...handling, ...code }), narrowing?.where);
      this.#compiled.set(queryId, { source, policy });
      return policy;
    } catch (error) {
      if (error instanceof SubscriptionError) return undefined;
      throw error;
    }
  }

  #compile(queryId: string, options: QueryOptions): Promise<Policy> {
    return compile({ ...this.#settings.queries.get(queryId), ...defined(options) }, this.#settings);
  }
}
