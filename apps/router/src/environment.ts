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
  const fold = (text: string): string => text.replaceAll("_", "").toLowerCase();
  const near = Object.keys(environment).find((other) => other !== name && fold(other) === fold(name));
  const hint = near
    ? `${near} is set, but the name must be spelled exactly.`
    : "To run without Dapr, use --embedded FILE.";
  throw new ConfigError(`The environment variable ${name} is not set. It names ${meanings[name]}. ${hint}`);
}
