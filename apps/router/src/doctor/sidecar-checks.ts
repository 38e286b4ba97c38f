import { resultsTopic } from "@drasi-agent-router/reaction";
import {
  lossRisksOf,
  type RetryEvidence,
  type SidecarFacts,
  supportedDaprVersions,
  supportOf,
} from "@drasi-agent-router/runtime";
import type { DaprSettings } from "../environment.ts";
import { type Finding, failed, ok, unknown, warning } from "./finding.ts";

export function checkAppId(routerId: string, { appId }: SidecarFacts): Finding {
  const [namespace, claimed] = routerId.split("/");
  if (claimed === appId) return ok("app_id", `The sidecar's app ID is ${appId}, as routerId says.`);
  return failed(
    "app_id",
    `routerId is ${routerId}, but the sidecar's app ID is ${appId}, so agents' calls do not come here.`,
    `Set routerId to ${namespace}/${appId}, here and in every agent. Rules and inboxes belong to one router ID, so agents must subscribe again.`,
  );
}

export function checkNamespace(routerId: string, real: string | undefined): Finding {
  const [claimed, appId] = routerId.split("/");
  if (real === claimed) return ok("namespace", `The namespace is ${real}, as routerId says.`);
  if (real === undefined) {
    const fix = "Set NAMESPACE as it is set for the sidecar, where unset means default.";
    return unknown("namespace", "A sidecar does not report its namespace, and this is not a pod that does.", fix);
  }
  const fix = `Set routerId to ${real}/${appId}, here and in every agent.`;
  return failed("namespace", `routerId is ${routerId}, but the namespace is ${real}.`, fix);
}

export function checkComponents(settings: DaprSettings, { appId, brokers, stores }: SidecarFacts): Finding[] {
  const wanted = [
    ["inbound", "PubsubName", settings.inboundBroker, "pub/sub component", brokers],
    ["egress", "egressPubsubName", settings.egressBroker, "pub/sub component", brokers],
    ["state_store", "StateStoreName", settings.stateStoreName, "state store", stores],
  ] as const;
  return wanted.map(([check, variable, name, kind, loaded]) =>
    loaded.includes(name)
      ? ok(check, `The ${kind} ${name} is loaded.`)
      : failed(
          check,
          `The sidecar has no ${kind} named ${name}. It has: ${loaded.toSorted().join(", ") || "none"}.`,
          `Correct ${variable}, or create the component in the router's namespace with ${appId} in its scopes, and restart the sidecar.`,
        ),
  );
}

export function checkSubscriptions(queryIds: readonly string[], broker: string, facts: SidecarFacts): Finding {
  const topics = new Set(facts.subscriptions.filter((each) => each.broker === broker).map(({ topic }) => topic));
  const missing = queryIds.filter((queryId) => !topics.has(resultsTopic(queryId)));
  if (missing.length === 0) return ok("subscriptions", "The sidecar has a subscription for every query.");
  return failed(
    "subscriptions",
    `The sidecar has no subscription for: ${missing.join(", ")}.`,
    "See that the router is running on the sidecar's app port. Then restart both, since a sidecar asks only once.",
  );
}

export function checkLossRisks(settings: DaprSettings, facts: SidecarFacts): Finding[] {
  const risks = lossRisksOf(facts, [settings.inboundBroker, settings.egressBroker, settings.stateStoreName]);
  const withoutRisk = [
    supportOf(facts.version) === "supported"
      ? ok("dapr_version", `Dapr ${facts.version} is supported.`)
      : warning(
          "dapr_version",
          `Dapr ${facts.version} is not a release that we know.`,
          `Use Dapr ${supportedDaprVersions}.`,
        ),
    ok("acknowledgements", "Only the router's own answer acknowledges an event."),
    ok(
      "durability",
      "No component is in memory. The sidecar does not show maxLenApprox: see that it is not set, or unread messages are dropped.",
    ),
  ];
  return withoutRisk.map((finding) => {
    const risk = risks.find(({ code }) => code === finding.check);
    return risk ? failed(risk.code, risk.detail, risk.fix) : finding;
  });
}

export function checkRetries(evidence: RetryEvidence, broker: string, { appId }: SidecarFacts): Finding {
  switch (evidence.kind) {
    case "applied":
      return ok(
        "retry_policy",
        `The sidecar has an inbound retry policy for ${broker}. It does not say how long: see that maxRetries is -1, or events can be lost.`,
      );
    case "missing":
      return failed(
        "retry_policy",
        `The sidecar has no inbound retry policy for ${broker}, so it dead-letters an event at its first failure.`,
        `Apply deploy/dapr/router-resiliency.yaml with the scope ${appId} and the target ${broker}, and restart the sidecar.`,
      );
    case "unknown":
      return unknown(
        "retry_policy",
        evidence.why,
        "Start the router, turn the sidecar's metrics on, and give --metrics-port.",
      );
  }
}
