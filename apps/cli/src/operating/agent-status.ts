import { type AgentStatus, gapAdviceOf } from "@drasi-agent-router/admin";
import { print, printJson, printNote } from "../terminal.ts";
import { AdminClient, type AgentClient, type RouterClient, type TargetFlags } from "./admin-client.ts";
import { requireSameAgent } from "./agent-names.ts";
import { CommandError } from "./exit-codes.ts";
import { gapText } from "./gaps.ts";
import { isStuck, linesOfLane, spendText } from "./lanes.ts";
import { nextStep } from "./next-step.ts";
import { matchingRules } from "./rules.ts";
import { command } from "./shell-command.ts";
import { printTable } from "./table.ts";
import { ageText } from "./times.ts";

/** Nothing clears a gap, so only a recent one needs attention. */
const recentGapMs = 24 * 3_600_000;

/** `missing_rules` names the queries that the agent takes to be active, and the router has no rule for. */
type RouterView =
  | { readonly is_compared: true; readonly is_retired: boolean; readonly missing_rules: readonly string[] }
  | { readonly is_compared: false; readonly cause: string };

/** Resolves with whether something needs attention. */
export async function showAgent(
  target: AgentClient,
  flags: TargetFlags & { readonly agent?: string },
): Promise<boolean> {
  const answer = await target.api.status();
  requireSameAgent(answer.agent, flags.agent);
  const routerClient = new AdminClient("router", flags.url);
  const router = await routerView(routerClient, answer);
  const missing = router.is_compared ? router.missing_rules : [];
  const isRetired = router.is_compared && router.is_retired;
  if (flags.json) printJson({ ...answer, router });
  else printAgent(answer, missing);

  const resubscribe = command(["resubscribe", "--agent-url", target.url]);
  if (!router.is_compared) {
    printNote(`"active" is only the agent's view: give its router's --url to check the rules. ${router.cause}`);
  } else if (isRetired) {
    printNote(
      `The agent is retired, and hears nothing. First: ${command(["allow", answer.agent, "--url", flags.url])}`,
    );
    printNote(`Then: ${resubscribe}`);
  } else if (missing.length > 0) {
    printNote(`The router has no rule for ${missing.join(", ")}, so no change is sent. To mend that: ${resubscribe}`);
  }
  const recentGaps = answer.gaps.latest.filter(({ reported_at }) => reported_at > answer.now - recentGapMs);
  const withHistory = recentGaps.length > 0 && router.is_compared ? await queriesWithHistory(routerClient) : [];
  const advice = recentGaps.map((gap) => {
    const { agent } = answer;
    const fix = gapAdviceOf(gap, { agent, hasHistory: withHistory.includes(gap.query_id) });
    const subject = { url: flags.url, agentUrl: target.url, agent, query: gap.query_id, keeper: "agent" } as const;
    return `${gap.query_id} has lost changes. ${nextStep(fix, subject)}`;
  });
  for (const note of new Set(advice)) printNote(note);
  if (answer.approvals)
    printNote(`To read the approvals: ${command(["approvals", "list", "--agent-url", target.url])}`);
  const { paused, waiting, subscriptions, wakes_left: wakesLeft, dead_letters: letters } = answer;
  const isCutOff = isRetired || missing.length > 0 || subscriptions.some((each) => each.status !== "active");
  // With no `until`, only the reserves of running calls are in the way.
  const isSpent = wakesLeft === 0 || answer.lanes.some(({ limit, until }) => limit && until !== undefined);
  const isHeldUp = answer.lanes.some(isStuck) || paused || (waiting > 0 && isSpent);
  return isCutOff || isHeldUp || recentGaps.length > 0 || letters > 0;
}

/** The agent's own answer is worth having when the router is down, so that is no failure. */
async function routerView(router: RouterClient, { agent, router_id, subscriptions }: AgentStatus): Promise<RouterView> {
  try {
    const { rules, router_id: actual } = await matchingRules(router, { agent });
    if (actual !== router_id) return { is_compared: false, cause: `${router.url} is ${actual}, not ${router_id}.` };
    const missing_rules = subscriptions
      .filter(({ status, query_id }) => status === "active" && !rules.some((rule) => rule.query_id === query_id))
      .map(({ query_id }) => query_id);
    return { is_compared: true, is_retired: rules.length === 0 && (await isRetiredAt(router, agent)), missing_rules };
  } catch (error) {
    if (error instanceof CommandError) return { is_compared: false, cause: error.message };
    throw error;
  }
}

async function isRetiredAt(router: RouterClient, agent: string): Promise<boolean> {
  try {
    return (await router.api.status({ agent })).inboxes.some((inbox) => inbox.is_retired);
  } catch (error) {
    // The Python router lists its rules, but has no such route, and retires no one.
    if (error instanceof CommandError && error.code === "unreachable") return false;
    throw error;
  }
}

/** The Python router has no such route, and no history. */
async function queriesWithHistory(router: RouterClient): Promise<string[]> {
  const { queries = [] } = (await router.api.queries().catch(() => undefined)) ?? {};
  return queries.filter(({ history }) => history).map(({ query_id }) => query_id);
}

function printAgent(answer: AgentStatus, missing: readonly string[]): void {
  const { paused, waiting, running, subscriptions, wakes_left: wakesLeft, dead_letters: letters } = answer;
  const age = ageText(answer.oldest_at, answer.now);
  const counts = Object.entries(answer.counts).map(([fate, count]) => `${count} ${fate}`);
  print(`Agent ${answer.agent} of router ${answer.router_id}${paused ? " (PAUSED)" : ""}`);
  print(`Inbox: ${answer.topic_name}`);
  print(`Waiting: ${waiting}${age ? `, the oldest for ${age}` : ""}. Running: ${running}. Dead letters: ${letters}.`);
  print(`Wakes left in the budget: ${wakesLeft}. Finished: ${counts.join(", ")}.`);
  const { spend, waits, approvals } = answer;
  if (spend) print(spendText(spend));
  if (waits + approvals > 0) print(`Open waits: ${waits}. Open approvals: ${approvals}.`);
  print("");
  printTable(
    subscriptions,
    {
      QUERY: (each) => each.query_id,
      OPERATIONS: (each) => each.operations.join(","),
      STATUS: (each) => (missing.includes(each.query_id) ? "active, but NO RULE" : each.status),
      FIXED: (each) => (each.fixed ? "in code" : undefined),
      KEY: (each) => each.key?.join(","),
      CHANGED: (each) => each.changed?.join(","),
      WHERE: (each) => each.where ?? (each.has_where ? "(hidden: agent.adminHandler() has no token)" : undefined),
    },
    "It has no subscriptions.",
  );
  for (const each of answer.lanes) for (const line of linesOfLane(each)) print(`${each.query_id}: ${line}`);
  const { count, missed, latest } = answer.gaps;
  for (const gap of latest) print(`${gap.query_id}: GAP. ${gapText(gap)}`);
  if (count > latest.length) print(`Those are the latest of ${count} gaps, which lack ${missed} deliveries in all.`);
  if (subscriptions.length > 0) {
    print('FIXED is "in code" for one that createAgent() declares, which only a change to that code can alter or end.');
  }
}
