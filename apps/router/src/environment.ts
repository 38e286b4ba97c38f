import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import {
  componentName,
  type Environment,
  flagVariable,
  optionalVariable,
  readRowVariables,
  requiredVariable,
  wholeNumberVariable,
} from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";
import type { OperatorOptions } from "./admin/operator-options.ts";
import type { RowOptions } from "./rows/row-options.ts";

/** What Drasi and a Reaction's properties tell a router that runs beside a sidecar. */
export interface DaprSettings {
  readonly routerId: string;
  readonly inboundBroker: string;
  readonly egressBroker: string;
  readonly stateStoreName: string;
  readonly queryConfigPath: string;
}

const meanings = {
  routerId: "the router's Dapr namespace and app ID, such as drasi-system/sre-router-reaction",
  egressPubsubName: "the Dapr pub/sub component that holds the agents' inboxes",
  PubsubName: "the Dapr pub/sub component on which Drasi publishes results",
  StateStoreName: "the Dapr state store that holds the rules",
};

/** Throws a `ConfigError` that names the variable. */
export function readDaprSettings(environment: Environment): DaprSettings {
  const routerId = checkRouterId(requiredVariable(environment, "routerId", meanings.routerId));
  const egressBroker = componentName(environment, "egressPubsubName", meanings.egressPubsubName);
  const inboundBroker = componentName(environment, "PubsubName", meanings.PubsubName);
  const stateStoreName = componentName(environment, "StateStoreName", meanings.StateStoreName);
  if (egressBroker === inboundBroker || egressBroker === "drasi-pubsub") {
    throw new ConfigError(
      "egressPubsubName must be neither drasi-pubsub nor the same as PubsubName: agents need a broker of their own.",
    );
  }
  const queryConfigPath = environment.QueryConfigPath || "/etc/queries";
  return { routerId, inboundBroker, egressBroker, stateStoreName, queryConfigPath };
}

/** What may be set on any backend. */
export interface ServeSettings {
  readonly replicas: boolean;
  readonly bulkPublish: boolean;
  readonly messageBytesMax: number | undefined;
  readonly host: string | undefined;
  readonly history: string | undefined;
  readonly operator: OperatorOptions;
  readonly outbox: Partial<Record<keyof typeof outboxVariables, number>>;
}

const outboxVariables = {
  publishTimeoutMs: "PUBLISH_TIMEOUT_MS",
  publishConcurrency: "PUBLISH_CONCURRENCY",
  itemsMax: "OUTBOX_ITEMS_MAX",
  bytesMax: "OUTBOX_BYTES_MAX",
  ageMsMax: "OUTBOX_AGE_MS_MAX",
  totalItemsMax: "OUTBOX_TOTAL_ITEMS_MAX",
  totalBytesMax: "OUTBOX_TOTAL_BYTES_MAX",
} as const;

/** Throws a `ConfigError` that names the variable. */
export function readServeSettings(environment: Environment): ServeSettings {
  const limits = Object.entries(outboxVariables).map(([option, name]) => [
    option,
    wholeNumberVariable(environment, name),
  ]);
  return {
    replicas: flagVariable(environment, "REPLICAS") ?? false,
    bulkPublish: flagVariable(environment, "BULK_PUBLISH") ?? true,
    messageBytesMax: wholeNumberVariable(environment, "BROKER_MESSAGE_BYTES_MAX"),
    // Some shells set HOST, and Kubernetes sets names that end in _HOST and _PORT for every service.
    host: optionalVariable(environment, "LISTEN_ADDRESS"),
    history: optionalVariable(environment, "HISTORY"),
    operator: {
      adminToken: optionalVariable(environment, "ADMIN_TOKEN"),
      restrictCallers: flagVariable(environment, "RESTRICT_CALLERS"),
      decisionsMax: environment.DECISIONS_MAX?.trim() === "0" ? 0 : wholeNumberVariable(environment, "DECISIONS_MAX"),
      metrics: flagVariable(environment, "SERVE_METRICS"),
    },
    outbox: Object.fromEntries(limits.filter(([, value]) => value !== undefined)),
  };
}

/** `flag` takes the place of `ROWS_FROM`. Throws a `ConfigError` that names the variable. */
export function readRowOptions(environment: Environment, flag: string | undefined): RowOptions {
  const { from, ...options } = readRowVariables(flag ? { ...environment, ROWS_FROM: flag } : environment, undefined);
  return { ...options, keepRows: from === "events" };
}

export function checkRouterId(routerId: string): string {
  try {
    routerDeadLetterTopic(routerId);
  } catch {
    throw new ConfigError(
      `routerId must be <namespace>/<app-id>, without white space, not ${JSON.stringify(routerId)}.`,
    );
  }
  return routerId;
}
