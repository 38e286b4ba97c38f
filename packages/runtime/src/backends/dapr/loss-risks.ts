import type { LossRisk } from "../../ports/backend.ts";
import type { SidecarFacts } from "./inspection.ts";

export const supportedDaprVersions = "1.14 to 1.18, except 1.17.0 to 1.17.5";

/** `unlisted` is a release that is older or newer than those we know, or a build that is no release. */
export function supportOf(version: string): "supported" | "loses" | "unlisted" {
  const release = /^v?1\.(\d+)\.(\d+)(-rc)?/.exec(version);
  if (!release) return "unlisted";
  const [minor, patch] = [Number(release[1]), Number(release[2])];
  if (minor === 17 && (patch < 6 || (patch === 6 && release[3]))) return "loses";
  return minor >= 14 && minor <= 18 ? "supported" : "unlisted";
}

/**
 * Whether to ask for bulk delivery, in which nothing is acknowledged without a status of its own. A failed health check
 * leaves a sidecar's workers waiting for a bulk subscription that has ended, and the component delivers no more.
 */
export function suitsBulkDelivery(facts: SidecarFacts | undefined): boolean {
  return facts?.hasAppHealthChecks === false;
}

/** What a sidecar's metadata shows that can lose the messages of an app with these components. */
export function lossRisksOf(facts: SidecarFacts | undefined, components: readonly string[]): LossRisk[] {
  if (!facts) return [closedMetadata];
  return [versionRisk(facts), acknowledgementRisk(facts, components), durabilityRisk(facts, components)].filter(
    (risk) => risk !== undefined,
  );
}

const singleDelivery = "so messages come one by one, and Dapr can acknowledge some of those while the app is down.";

const closedMetadata: LossRisk = {
  code: "acknowledgements",
  detail: `The sidecar does not say whether it has app health checks, ${singleDelivery}`,
  fix: "Allow the sidecar's metadata API, and restart the sidecar and the app.",
};

function versionRisk({ version }: SidecarFacts): LossRisk | undefined {
  if (supportOf(version) !== "loses") return undefined;
  return {
    code: "dapr_version",
    detail: `Dapr ${version} acknowledges the messages that arrive while a subscription stops.`,
    fix: `Use Dapr ${supportedDaprVersions}.`,
  };
}

function acknowledgementRisk(facts: SidecarFacts, components: readonly string[]): LossRisk | undefined {
  // The fault needs two calls to the app at once.
  if (facts.appConcurrencyMax === 1) return undefined;
  if (!suitsBulkDelivery(facts)) {
    return {
      code: "acknowledgements",
      detail: `The sidecar has app health checks, ${singleDelivery}`,
      fix: "Remove dapr.io/enable-app-health-check, or --enable-app-health-check, and restart the sidecar and the app.",
    };
  }
  if (facts.subscriptions.every(({ broker, isRaw }) => isRaw || !components.includes(broker))) return undefined;
  return {
    code: "acknowledgements",
    detail: `The sidecar has a subscription that this app did not ask for in bulk, ${singleDelivery}`,
    fix: "Restart the sidecar, which asks for subscriptions once, and remove any Subscription resource for the app.",
  };
}

function durabilityRisk({ inMemory }: SidecarFacts, components: readonly string[]): LossRisk | undefined {
  const names = inMemory.filter((name) => components.includes(name));
  if (names.length === 0) return undefined;
  return {
    code: "durability",
    detail: `These components are in the sidecar's memory, and lose everything when it stops: ${names.join(", ")}.`,
    fix: "Use a broker and a store that write to disk.",
  };
}
