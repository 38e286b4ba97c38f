import type { Gap } from "@drasi-agent-router/admin";
import { timeText } from "./times.ts";

export function gapText({ missed, since, until, previous, next }: Gap): string {
  const sequences = previous ? `from sequence ${previous.sequence} to` : "up to sequence";
  const times = `between ${timeText(since)} and ${timeText(until)}`;
  return `Deliveries that never came: ${missed}, ${sequences} ${next.sequence}, routed ${times}.`;
}
