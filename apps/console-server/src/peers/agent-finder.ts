import type { AgentApi, Client } from "@drasi-agent-router/admin";

export interface FoundAgent {
  /** Its name, or its URL if only its own answer tells its name. */
  readonly id: string;
  readonly presence: "running" | "stopped" | "unknown";
  /** Differs whenever its status may. Without one, its status is read each time. */
  readonly stamp: string | undefined;
}

/** Where the console gets its agents from. */
export interface AgentFinder {
  /** `names` are the agents that the router knows of. */
  find(names: Iterable<string>): Promise<readonly FoundAgent[]>;
  /** Its calls reject with a `CallError`. */
  clientOf(id: string): Client<AgentApi>;
}
