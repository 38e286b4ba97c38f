import { ConfigError } from "@drasi-agent-router/runtime";
import { stringify } from "yaml";
import { type Agent, scopesOf } from "./scopes.ts";

export interface Names {
  readonly routerId: string;
  readonly mcpReaction: string;
  readonly agents: readonly Agent[];
}

/** Selects resources by what they are called in `deploy/`. A name is a regular expression. */
interface Target {
  readonly kind?: string;
  readonly name?: string;
  readonly namespace?: string;
}

interface Patch {
  readonly target: Target;
  readonly patch: string;
}

const [shippedDrasi, shippedAgents] = ["drasi-system", "applications"];

/**
 * A kustomize component that puts these names in place of those in `deploy/`. It serves every overlay, since a patch
 * whose target is missing does nothing. Throws a `ConfigError` for names that the files cannot take.
 */
export function namesComponent({ routerId, mcpReaction, agents }: Names): string {
  const [drasiNamespace = "", routerAppId = ""] = routerId.split("/");
  const router = /^(.+)-reaction$/.exec(routerAppId)?.[1];
  if (router === undefined) {
    throw new ConfigError("Drasi makes a Reaction's app ID <name>-reaction, so --router-id must end that way.");
  }
  const { namespace = "", appId: firstAppId = "" } = agents[0] ?? {};
  if (agents.some((agent) => agent.namespace !== namespace)) {
    throw new ConfigError("One overlay has one namespace of agents. Run this once for each namespace.");
  }
  if (namespace === drasiNamespace) throw new ConfigError("The agents need another namespace than the router's.");
  if (mcpReaction === router) throw new ConfigError("--mcp-reaction needs another name than the router's.");
  const { scopes, ...topicScopes } = scopesOf(agents);
  for (const name of [drasiNamespace, routerAppId, mcpReaction, namespace, ...scopes]) requireLabel(name);

  const patches = [
    ...routerPatches(router, routerId),
    ...mcpPatches(mcpReaction, drasiNamespace),
    ...agentPatches(firstAppId, scopes),
    setting({ namespace: shippedDrasi }, { "/metadata/namespace": drasiNamespace }),
    setting({ namespace: shippedAgents }, { "/metadata/namespace": namespace }),
  ];
  const replacements = [
    pubsubSetting(shippedDrasi, "subscriptionScopes", `${routerAppId}=`),
    ...Object.entries(topicScopes).map(([name, value]) => pubsubSetting(shippedAgents, name, value)),
  ];
  const component = { apiVersion: "kustomize.config.k8s.io/v1alpha1", kind: "Component", patches, replacements };
  return `# Printed by "drasi-agent-router topics --format kustomize".\n${yamlOf(component)}`;
}

function routerPatches(name: string, routerId: string): Patch[] {
  const reaction = { "/name": name, "/spec/properties/routerId": routerId, "/spec/properties/ADMIN_TOKEN/name": name };
  const policy = { "/metadata/name": name, "/spec/podSelector/matchLabels/drasi~1resource": name };
  return [
    setting({ kind: "Reaction", name: "router-reaction" }, reaction),
    setting(
      { kind: "Component", name: "agent-pubsub|router-state", namespace: shippedDrasi },
      { "/scopes": [`${name}-reaction`] },
    ),
    setting({ kind: "NetworkPolicy", name: "sre-router" }, policy),
    resiliencyPatch("sre-router", name),
  ];
}

function mcpPatches(name: string, namespace: string): Patch[] {
  const suffixes = ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`];
  const reaction = {
    "/name": name,
    "/spec/properties/MCP_ALLOWED_HOSTS": suffixes.map((suffix) => `${name}-gateway${suffix}`).join(","),
    "/spec/properties/MCP_AUTH_TOKEN/name": name,
  };
  return [setting({ kind: "Reaction", name: "mcp-reaction" }, reaction), resiliencyPatch("live", name)];
}

/** Drasi names a Reaction's broker after it. */
function resiliencyPatch(shipped: string, name: string): Patch {
  const brokerOf = (reaction: string): string => `/spec/targets/components/drasi-pubsub-${reaction}`;
  const operations = [
    { op: "replace", path: "/metadata/name", value: name },
    { op: "replace", path: "/scopes", value: [`${name}-reaction`] },
    { op: "move", from: brokerOf(shipped), path: brokerOf(name) },
  ];
  return { target: { kind: "Resiliency", name: shipped, namespace: shippedDrasi }, patch: yamlOf(operations) };
}

/** The Dapr resources serve every app. The one Deployment becomes the first's. */
function agentPatches(appId: string, scopes: string[]): Patch[] {
  const [pod, secret] = ["/spec/template", `${appId}-app-token`];
  const deployment = {
    "/metadata/name": appId,
    "/spec/selector/matchLabels/app": appId,
    [`${pod}/metadata/labels/app`]: appId,
    [`${pod}/metadata/annotations/dapr.io~1app-id`]: appId,
    [`${pod}/metadata/annotations/dapr.io~1app-token-secret`]: secret,
    [`${pod}/spec/containers/0/env/0/valueFrom/secretKeyRef/name`]: secret,
  };
  const shipped = { name: "checkout-sre", namespace: shippedAgents };
  return [
    setting({ kind: "Component", name: "agent-pubsub|agent-state", namespace: shippedAgents }, { "/scopes": scopes }),
    setting({ kind: "Resiliency", ...shipped }, { "/scopes": scopes }),
    setting({ kind: "Deployment", ...shipped }, deployment),
  ];
}

function setting(target: Target, values: Record<string, unknown>): Patch {
  return { target, patch: yamlOf(Object.entries(values).map(([path, value]) => ({ op: "replace", path, value }))) };
}

/** A patch could find an entry of the list only by its index. */
function pubsubSetting(namespace: string, name: string, value: string): object {
  const select = { kind: "Component", name: "agent-pubsub", namespace };
  return { sourceValue: value, targets: [{ select, fieldPaths: [`spec.metadata.[name=${name}].value`] }] };
}

function requireLabel(name: string): void {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) return;
  throw new ConfigError(
    `Kubernetes does not take the name ${JSON.stringify(name)}. Use up to 63 lower-case letters, digits and inner hyphens.`,
  );
}

/** Kubernetes reads YAML 1.1, in which a bare `no` or `on` is not text. */
function yamlOf(value: unknown): string {
  return stringify(value, { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false });
}
