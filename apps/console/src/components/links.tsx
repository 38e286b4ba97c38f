import type { Health } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { hrefOf } from "../navigation/route.ts";
import type { Tone } from "./layout.tsx";
import { Text } from "./text.tsx";

export const toneOf: Readonly<Record<Health, Tone>> = { ok: "good", attention: "warn", trouble: "bad" };
const healthNames: Readonly<Record<Health, string>> = {
  ok: "Healthy",
  attention: "Needs attention",
  trouble: "Trouble",
};

export function HealthDot({ health }: { health: Health }): VNode {
  return (
    <span class={`dot ${toneOf[health]}`} role="img" aria-label={healthNames[health]} title={healthNames[health]} />
  );
}

/** Splits `<namespace>/<app-id>/<agent-name>`. The last may hold slashes of its own. */
export function partsOf(agent: string): { app: string; name: string } {
  const [, app = "", name = agent] = /^([^/]*\/[^/]*)\/(.+)$/s.exec(agent) ?? [];
  return { app, name };
}

export function AgentLink({ agent }: { agent: string }): VNode {
  return (
    <a class="name" href={hrefOf({ screen: "agent", agent })} title={agent}>
      <Text>{partsOf(agent).name}</Text>
    </a>
  );
}

export function QueryLink({ query }: { query: string }): VNode {
  return (
    <a class="name" href={hrefOf({ screen: "query", query })}>
      <Text>{query}</Text>
    </a>
  );
}
