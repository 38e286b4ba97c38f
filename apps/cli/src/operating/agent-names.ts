import { ConfigError } from "@drasi-agent-router/runtime";
import type { RouterClient } from "./admin-client.ts";

const choicesShownMax = 10;

/** `<namespace>/<app-id>/<agent-name>` for what was typed, which may lack the first part or the first two. */
export async function fullName(router: RouterClient, typed: string): Promise<string> {
  if (typed === "") throw new ConfigError("The agent's name is empty.");
  if (typed.split("/").length >= 3) return typed;
  const { agents } = await router.api.agentsNamed({ name: typed });
  const [only, second] = agents;
  if (only !== undefined && second === undefined) return only;
  throw new ConfigError(
    only === undefined
      ? `The router knows no agent "${typed}", so it has no rules. See "status", or write <namespace>/<app-id>/<agent-name>.`
      : `${agents.length} agents are called "${typed}". Write one in full: ${agents.slice(0, choicesShownMax).join(", ")}`,
  );
}

export async function fullNameIfGiven(router: RouterClient, typed: string | undefined): Promise<string | undefined> {
  return typed === undefined ? undefined : fullName(router, typed);
}

/** Keeps a command meant for one agent from acting on another that answers at `--agent-url`. */
export function requireSameAgent(actual: string, typed: string | undefined): void {
  if (typed === undefined || `/${actual}`.toLowerCase().endsWith(`/${typed}`.toLowerCase())) return;
  throw new ConfigError(`--agent-url belongs to ${actual}, and --agent names "${typed}".`);
}
