import { agentDeadLetterTopic, agentInboxTopic, RouterId, Subscriber } from "@drasi-agent-router/contracts";
import { ConfigError } from "@drasi-agent-router/runtime";

export interface Agent {
  readonly namespace: string;
  readonly appId: string;
  readonly name: string;
  readonly inboxTopic: string;
  readonly deadLetterTopic: string;
}

/** The settings of the agents' Dapr components, under Dapr's names. */
export interface Scopes {
  readonly scopes: string[];
  readonly subscriptionScopes: string;
  readonly publishingScopes: string;
}

/** Each is `<namespace>/<app-id>/<agent-name>`, and the last part may hold slashes. Throws a `ConfigError`. */
export function readAgents(routerId: string, names: readonly string[]): Agent[] {
  if (!RouterId.safeParse(routerId).success) {
    throw new ConfigError("--router-id must be <namespace>/<app-id>, such as drasi-system/sre-router-reaction.");
  }
  return [...new Set(names)].map((typed) => {
    const [namespace = "", appId = "", ...rest] = typed.split("/");
    const name = rest.join("/");
    const subscriber = { namespace, app_id: appId, agent_name: name };
    if (!Subscriber.safeParse(subscriber).success) {
      throw new ConfigError(
        `${JSON.stringify(typed)} must be <namespace>/<app-id>/<agent-name>, with no white space in the first two.`,
      );
    }
    if (/[=;,]/.test(appId)) {
      throw new ConfigError(
        `The app ID ${JSON.stringify(appId)} holds = or ; or , which Dapr's scopes cannot express.`,
      );
    }
    const inboxTopic = agentInboxTopic(routerId, subscriber);
    return { namespace, appId, name, inboxTopic, deadLetterTopic: agentDeadLetterTopic(routerId, subscriber) };
  });
}

/** For agents of one namespace. An app may read its agents' inboxes and dead letters, and publish only the second. */
export function scopesOf(agents: readonly Agent[]): Scopes {
  const appIds = [...new Set(agents.map(({ appId }) => appId))];
  const byApp = (topicsOf: (agent: Agent) => string[]): string =>
    appIds
      .map((appId) => {
        const ofApp = agents.filter((agent) => agent.appId === appId);
        return `${appId}=${ofApp.flatMap(topicsOf).join(",")}`;
      })
      .join(";");
  return {
    scopes: appIds,
    subscriptionScopes: byApp(({ inboxTopic, deadLetterTopic }) => [inboxTopic, deadLetterTopic]),
    publishingScopes: byApp(({ deadLetterTopic }) => [deadLetterTopic]),
  };
}

/** `deploy/drasi/access-patch.yaml`, for these agents. */
export function accessPatch(agents: readonly Agent[]): object {
  const apps = new Map(agents.map(({ namespace, appId }) => [`${namespace}/${appId}`, { appId, namespace }]));
  const policies = Array.from(apps.values(), (app) => ({
    ...app,
    trustDomain: "public",
    defaultAction: "deny",
    operations: ["/mcp", "/rows"].map((name) => ({ name, httpVerb: ["POST"], action: "allow" })),
  }));
  return { spec: { accessControl: { defaultAction: "allow", trustDomain: "public", policies } } };
}
