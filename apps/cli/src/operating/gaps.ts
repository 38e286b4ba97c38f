import { z } from "zod";
import { command } from "./shell-command.ts";
import { timeText } from "./times.ts";

interface Position {
  readonly sequence: string;
  readonly source_time_ms: string;
}

/** A gap as an agent's admin routes give it. */
export interface GapAnswer {
  readonly query_id: string;
  readonly missed: number;
  readonly since: number;
  readonly until: number;
  readonly previous: Position | null;
  readonly next: Position;
  readonly reported_at: number;
}

const position = z.object({ sequence: z.string(), source_time_ms: z.string() });

export const gapSchema: z.ZodType<GapAnswer> = z.object({
  query_id: z.string(),
  missed: z.number(),
  since: z.number(),
  until: z.number(),
  previous: position.nullable(),
  next: position,
  reported_at: z.number(),
});

export function resyncAdvice(queryId: string, agentUrl: string): string {
  const resync = command(["resync", "--query", queryId, "--agent-url", agentUrl]);
  return `To give the agent the query's current rows: ${resync}`;
}

export function gapText({ missed, since, until, previous, next }: GapAnswer): string {
  const sequences = previous ? `from sequence ${previous.sequence} to` : "up to sequence";
  const times = `between ${timeText(since)} and ${timeText(until)}`;
  return `Deliveries that never came: ${missed}, ${sequences} ${next.sequence}, routed ${times}.`;
}
