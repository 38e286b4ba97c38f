import type { AgentSummary } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { Badge, type Tone } from "./layout.tsx";

const presences: Readonly<Record<AgentSummary["presence"], readonly [Tone, string]>> = {
  running: ["good", "Running"],
  stopped: ["warn", "Not running"],
  unreachable: ["bad", "No answer"],
  unknown: ["plain", "Known to the router only"],
};

export function PresenceBadge({ presence }: Pick<AgentSummary, "presence">): VNode {
  const [tone, name] = presences[presence];
  return <Badge tone={tone}>{name}</Badge>;
}
