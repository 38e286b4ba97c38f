import { routerDeadLetterTopic } from "@drasi-agent-router/contracts";
import { ConfigError } from "@drasi-agent-router/runtime";

export type Environment = Readonly<Record<string, string | undefined>>;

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
  const routerId = checkRouterId(required(environment, "routerId"));
  const egressBroker = componentName(environment, "egressPubsubName");
  const inboundBroker = componentName(environment, "PubsubName");
  const stateStoreName = componentName(environment, "StateStoreName");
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
  readonly host: string | undefined;
  readonly outbox: Partial<Record<keyof typeof outboxVariables, number>>;
}

const outboxVariables = {
  publishTimeoutMs: "PUBLISH_TIMEOUT_MS",
  itemsMax: "OUTBOX_ITEMS_MAX",
  bytesMax: "OUTBOX_BYTES_MAX",
  ageMsMax: "OUTBOX_AGE_MS_MAX",
  totalItemsMax: "OUTBOX_TOTAL_ITEMS_MAX",
  totalBytesMax: "OUTBOX_TOTAL_BYTES_MAX",
} as const;

/** Throws a `ConfigError` that names the variable. */
export function readServeSettings(environment: Environment): ServeSettings {
  const limits = Object.entries(outboxVariables).map(([option, name]) => [option, wholeNumber(environment, name)]);
  return {
    replicas: flag(environment, "REPLICAS") ?? false,
    bulkPublish: flag(environment, "BULK_PUBLISH") ?? true,
    // Some shells set HOST, and Kubernetes sets names that end in _HOST and _PORT for every service.
    host: optional(environment, "LISTEN_ADDRESS"),
    outbox: Object.fromEntries(limits.filter(([, value]) => value !== undefined)),
  };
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

function componentName(environment: Environment, name: keyof typeof meanings): string {
  const value = required(environment, name);
  if (/[\s\p{Cc}]/u.test(value)) {
    throw new ConfigError(`${name} must be a component name without white space, not ${JSON.stringify(value)}.`);
  }
  return value;
}

function required(environment: Environment, name: keyof typeof meanings): string {
  const value = environment[name];
  if (value) return value;
  const near = nearName(environment, name);
  const hint = near
    ? `${near} is set, but the name must be spelled exactly.`
    : "To run without Dapr, use --embedded FILE.";
  throw new ConfigError(`The environment variable ${name} is not set. It names ${meanings[name]}. ${hint}`);
}

function flag(environment: Environment, name: string): boolean | undefined {
  const value = optional(environment, name);
  if (value === undefined) return undefined;
  if (/^(true|false)$/i.test(value)) return value.toLowerCase() === "true";
  throw new ConfigError(`${name} must be true or false, not ${JSON.stringify(value)}.`);
}

function wholeNumber(environment: Environment, name: string): number | undefined {
  const value = optional(environment, name);
  if (value === undefined) return undefined;
  if (/^[1-9]\d{0,14}$/.test(value)) return Number(value);
  throw new ConfigError(`${name} must be a whole number from 1 up, in digits alone, not ${JSON.stringify(value)}.`);
}

/** A misspelled name is refused: replicas that each think they are alone would miss each other's rules in silence. */
function optional(environment: Environment, name: string): string | undefined {
  const near = environment[name] === undefined ? nearName(environment, name) : undefined;
  if (near) throw new ConfigError(`${near} is set, but the name must be spelled exactly: ${name}.`);
  return environment[name]?.trim() || undefined;
}

function nearName(environment: Environment, name: string): string | undefined {
  const fold = (text: string): string => text.replaceAll("_", "").toLowerCase();
  return Object.keys(environment).find((other) => other !== name && fold(other) === fold(name));
}
