import { type Command, Option } from "commander";
import type { TopicsFlags } from "../topics.ts";
import type { Finish } from "./finish.ts";

export function addTopics(program: Command, finish: Finish): void {
  program
    .command("topics")
    .description("print agents' topics and Dapr scopes, or the patches that put their names in deploy/")
    .argument("<agent...>", "<namespace>/<app-id>/<agent-name>, exactly as the agent's code has them")
    .option("--router-id <id>", "the router's <namespace>/<app-id>", "drasi-system/sre-router-reaction")
    .option("--mcp-reaction <name>", "with --format kustomize, the name of the MCP Reaction", "live")
    .addOption(
      new Option("--format <format>", "what to print, as YAML")
        .choices(["summary", "kustomize", "access-patch"])
        .default("summary"),
    )
    .addHelpText(
      "after",
      `
It connects to nothing. List every agent each time, since the scopes and the access patch replace those before them.

Example:
  drasi-agent-router topics applications/checkout-sre/CheckoutSRE
  drasi-agent-router topics shop/buyer/Buyer shop/support/Support --format kustomize > names/kustomization.yaml`,
    )
    .action(async (agents: string[], flags: TopicsFlags) =>
      finish((await import("../topics.ts")).topics(agents, flags)),
    );
}
