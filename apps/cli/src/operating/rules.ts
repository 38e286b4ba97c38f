import type { RouterApi, StoredRule } from "@drasi-agent-router/admin";
import { ConfigError } from "@drasi-agent-router/runtime";
import { print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type RouterClient, type TargetFlags } from "./admin-client.ts";
import { fullName, fullNameIfGiven } from "./agent-names.ts";
import { exitCodes } from "./exit-codes.ts";
import { printOutcome, printProgress, printTable } from "./table.ts";

export interface RuleFlags extends TargetFlags {
  readonly agent?: string;
  readonly query?: string;
  readonly all?: boolean;
  readonly dryRun?: boolean;
}

const removalsPerNote = 100;

export async function listRules(flags: RuleFlags): Promise<number> {
  const answer = await matchingRules(new AdminClient("router", flags.url), flags);
  if (flags.json) printJson(answer);
  else printRules(answer.rules, "No rule matches.");
  return exitCodes.ok;
}

/** Uses only the protocol's own routes, so that it works on the Python router too. */
export async function removeRules(flags: RuleFlags): Promise<number> {
  const { agent, query, all, dryRun = false } = flags;
  if ((agent === undefined || query === undefined) && !all && !dryRun) {
    throw new ConfigError("Give --agent and --query to remove one rule. Add --all to remove every rule that matches.");
  }
  const router = new AdminClient("router", flags.url);
  const { rules } = await matchingRules(router, flags);
  const removed: StoredRule[] = [];
  try {
    for (const rule of rules) {
      const { query_id, subscriber } = rule;
      if (!dryRun) await router.api.removeRule({ query_id, subscriber });
      if (removed.push(rule) % removalsPerNote === 0 && !dryRun) printProgress("Removed", removed.length, rules.length);
    }
  } finally {
    if (flags.json) printJson({ dry_run: dryRun, removed });
    else {
      printRules(removed);
      printOutcome(`${removed.length} removed`, dryRun);
    }
  }
  printNote(
    rules.length === 0 ? "No rule matches." : 'An agent makes its rules again when it starts. "retire" stops that.',
  );
  return rules.length === 0 ? exitCodes.failed : exitCodes.ok;
}

export async function retire(typed: string, { url, json, dryRun = false }: RuleFlags): Promise<number> {
  const router = new AdminClient("router", url);
  const agent = await fullName(router, typed);
  const answer = await router.api.retire({ agent, dry_run: dryRun });
  const purged = answer.purged_count ? `, with the ${answer.purged_count} deliveries that it had not read` : "";
  if (json) printJson({ agent, dry_run: dryRun, ...answer });
  else printOutcome(`${agent} retired, and ${answer.removed_count} of its rules removed${purged}`, dryRun);
  if (answer.removed_count === 0) printNote('It had no rules. If you expected some, check its name in "status".');
  return exitCodes.ok;
}

export async function allow(typed: string, { url, json }: TargetFlags): Promise<number> {
  const router = new AdminClient("router", url);
  const agent = await fullName(router, typed);
  const answer = await router.api.allow({ agent });
  if (json) printJson({ agent, ...answer });
  else
    print(
      answer.was_retired
        ? `${agent} may subscribe again. "resubscribe" has it ask for its old rules.`
        : `${agent} was not retired.`,
    );
  return exitCodes.ok;
}

export async function matchingRules(
  router: RouterClient,
  { agent, query }: Pick<RuleFlags, "agent" | "query">,
): Promise<RouterApi["rules"]["answer"]> {
  const [namespace, app_id, ...name] = (await fullNameIfGiven(router, agent))?.split("/") ?? [];
  const subscriber = agent === undefined ? {} : { namespace, app_id, agent_name: name.join("/") };
  return router.api.rules({ query_id: query, ...subscriber });
}

function printRules(rules: readonly StoredRule[], whenEmpty?: string): void {
  printTable(
    rules,
    {
      QUERY: (rule) => rule.query_id,
      AGENT: ({ subscriber: { namespace, app_id, agent_name } }) => `${namespace}/${app_id}/${agent_name}`,
      OPERATIONS: (rule) => rule.operations.join(","),
      INCARNATION: (rule) => rule.subscription_incarnation,
    },
    whenEmpty,
  );
}
