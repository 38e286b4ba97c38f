import { z } from "zod";
import { CodedError } from "../../errors.ts";
import { checkedPort } from "../http-host.ts";
import { type DaprOptions, daprSettings } from "./settings.ts";

/** What a sidecar says of itself. */
export interface SidecarFacts {
  readonly appId: string;
  readonly version: string;
  readonly brokers: readonly string[];
  readonly stores: readonly string[];
  /** The brokers and stores that keep nothing outside the sidecar's memory. */
  readonly inMemory: readonly string[];
  /** The metadata does not show bulk delivery, but we ask for raw payloads with that and only then. */
  readonly subscriptions: readonly { readonly broker: string; readonly topic: string; readonly isRaw: boolean }[];
  readonly hasAppHealthChecks: boolean;
  readonly appConcurrencyMax: number | undefined;
}

export type RetryEvidence =
  { readonly kind: "applied" | "missing" } | { readonly kind: "unknown"; readonly why: string };

export interface SidecarInspector {
  /** Rejects with a `CodedError`: `unauthorized` or `unreachable`. */
  facts(): Promise<SidecarFacts>;
  /** Whether the sidecar retries what the app does not take from this broker. */
  retries(facts: SidecarFacts, broker: string): Promise<RetryEvidence>;
}

const answerTimeoutMs = 5_000;

const metadata = z.object({
  id: z.string(),
  runtimeVersion: z.string().default("of unknown version"),
  components: z.array(z.object({ name: z.string(), type: z.string() })).default([]),
  subscriptions: z
    .array(
      z.object({ pubsubname: z.string(), topic: z.string(), metadata: z.record(z.string(), z.string()).optional() }),
    )
    .default([]),
  appConnectionProperties: z
    .object({ health: z.object({}).optional(), maxConcurrency: z.number().optional() })
    .default({}),
});

/** Only reads. Throws a `ConfigError` for a bad port or token. */
export function inspectSidecar(options: DaprOptions, metricsPort: number): SidecarInspector {
  const { origin, apiToken } = daprSettings(options);
  const metricsUrl = `http://127.0.0.1:${checkedPort("The metrics port", metricsPort, 1)}/metrics`;
  return {
    async facts() {
      const { status, text } = await get(`${origin}/v1.0/metadata`, apiToken ? { "dapr-api-token": apiToken } : {});
      if (status === 401) throw new CodedError("unauthorized", `The sidecar at ${origin} refused the API token.`);
      const facts = status === 200 ? factsOf(text) : undefined;
      if (facts) return facts;
      const cause = status === undefined ? "no answer" : `HTTP ${status}`;
      throw new CodedError("unreachable", `No Dapr sidecar described itself at ${origin} (${cause}).`);
    },
    async retries(facts, broker) {
      const samples = (await get(metricsUrl)).text
        .split("\n")
        .filter((line) => line.includes(`app_id="${facts.appId}"`));
      if (samples.length === 0) return { kind: "unknown", why: `This sidecar's metrics are not at ${metricsUrl}.` };
      return retryEvidence(samples, facts, broker);
    },
  };
}

/** The metadata API omits Resiliency, but a sidecar counts each policy that it loads, and attaches to a subscription. */
function retryEvidence(samples: readonly string[], facts: SidecarFacts, broker: string): RetryEvidence {
  const has = (name: string, ...labels: string[]): boolean =>
    samples.some((line) => line.startsWith(name) && labels.every((label) => line.includes(label)));
  if (has("dapr_resiliency_count", 'flow_direction="inbound"', 'policy="retry"', `target="Pubsub_${broker}"`)) {
    return { kind: "applied" };
  }
  if (!has("dapr_resiliency_loaded") || facts.subscriptions.some((each) => each.broker === broker)) {
    return { kind: "missing" };
  }
  return { kind: "unknown", why: "A Resiliency is loaded, but its targets show only once the sidecar has subscribed." };
}

async function get(url: string, headers: Record<string, string> = {}): Promise<{ status?: number; text: string }> {
  try {
    const response = await fetch(url, { headers, redirect: "manual", signal: AbortSignal.timeout(answerTimeoutMs) });
    return { status: response.status, text: await response.text() };
  } catch {
    return { text: "" };
  }
}

/** Reads the answer to `GET /v1.0/metadata`. */
export function factsOf(text: string): SidecarFacts | undefined {
  try {
    const {
      id,
      runtimeVersion,
      components,
      subscriptions,
      appConnectionProperties: app,
    } = metadata.parse(JSON.parse(text));
    const named = (kind: string): string[] =>
      components.filter(({ type }) => type.startsWith(`${kind}.`)).map(({ name }) => name);
    return {
      appId: id,
      version: runtimeVersion,
      brokers: named("pubsub"),
      stores: named("state"),
      inMemory: components.filter(({ type }) => type.endsWith(".in-memory")).map(({ name }) => name),
      subscriptions: subscriptions.map((each) => ({
        broker: each.pubsubname,
        topic: each.topic,
        isRaw: each.metadata?.rawPayload === "true",
      })),
      hasAppHealthChecks: app.health !== undefined,
      appConcurrencyMax: app.maxConcurrency,
    };
  } catch {
    return undefined;
  }
}
