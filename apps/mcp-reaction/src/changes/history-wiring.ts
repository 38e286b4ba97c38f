import type { AdminRoute } from "@drasi-agent-router/admin";
import {
  type HistorySetting,
  type HistorySettings,
  historyAdminRoutes,
  historySettingsOf,
  readHistoryDefault,
} from "@drasi-agent-router/reaction";
import { ConfigError, type Logger, type TypedKey } from "@drasi-agent-router/runtime";
import type { QueryConfig } from "../query-config.ts";
import type { ReactionHistories } from "./reaction-histories.ts";

const needsStore = "History needs a Dapr state store: name one as StateStoreName.";

/** Gives each query's settings as they stand at the call. Throws a `ConfigError` for a history that cannot be kept. */
export function historySettingsFor(options: {
  readonly configs: ReadonlyMap<string, QueryConfig>;
  readonly fallback: HistorySetting | undefined;
  readonly hasStore: boolean;
  readonly log: Logger;
}): (queryId: string) => HistorySettings | undefined {
  const { configs, hasStore, log } = options;
  const fallback = readHistoryDefault(options.fallback);
  function askedFor(queryId: string): HistorySettings | undefined {
    const config = configs.get(queryId);
    return config && (config.history === undefined ? fallback : historySettingsOf(config.history));
  }
  if (hasStore) return askedFor;
  if (fallback || [...configs.keys()].some(askedFor)) throw new ConfigError(needsStore);

  // A file can gain the setting while the reaction runs.
  const warned = new Set<string>();
  return (queryId) => {
    if (askedFor(queryId) && !warned.has(queryId)) {
      warned.add(queryId);
      log.error({ queryId }, needsStore);
    }
    return undefined;
  };
}

/** Only a stored history can be exported. Forgetting also reaches the one in memory, and what waits for clients. */
export function historyRoutes(options: {
  readonly histories: ReactionHistories;
  readonly hasQuery: (queryId: string) => boolean;
  readonly keyOf: (queryId: string) => readonly string[] | undefined;
  readonly onForget: (queryId: string) => void;
}): AdminRoute[] {
  const { histories, hasQuery, keyOf, onForget } = options;
  const forgetterOf = (queryId: string): { forget(key: TypedKey): Promise<number> } => ({
    forget: (key) => histories.forget(queryId, key).finally(() => onForget(queryId)),
  });
  return historyAdminRoutes({
    hasQuery,
    keyOf,
    histories: {
      of: (queryId) => histories.stored(queryId),
      stored: async (id) => (hasQuery(id) || (await histories.hasStored(id)) ? forgetterOf(id) : undefined),
    },
  });
}
