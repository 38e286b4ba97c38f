import { type AdminRoute, argumentsOf, type Imported, routerRoute } from "@drasi-agent-router/admin";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import pLimit from "p-limit";
import { z } from "zod";
import { pythonDocument, readPythonRules } from "../rules/python-rules.ts";
import { type Rule, RuleError, subscriberKey } from "../rules/rule.ts";
import { agentArgument } from "./agent-argument.ts";
import type { RouterParts } from "./router-parts.ts";

const dryRun = z.boolean().default(false);
const writesInFlightMax = 64;

/** Retiring agents, and moving rules out and in. */
export function subscriberRoutes(parts: RouterParts): AdminRoute[] {
  const { routerId, rules, backend, decisions } = parts;
  return [
    routerRoute("retire", async (request, audit) => {
      const { agent, dry_run } = argumentsOf(request, z.strictObject({ agent: agentArgument, dry_run: dryRun }));
      const inbox = agentInboxTopic(routerId, agent);
      if (dry_run) {
        const { length } = await rules.listConfirmed({ subscriber: agent });
        return { removed_count: length, purged_count: (await backend.topics?.summarize(inbox))?.count };
      }
      const count = await rules.retire(agent, backend.clock.now());
      decisions.note({ kind: "retired", subscriber: agent });
      audit({ agent: subscriberKey(agent), count });
      return { removed_count: count, purged_count: await backend.topics?.purge(inbox) };
    }),
    routerRoute("allow", async (request, audit) => {
      const { agent } = argumentsOf(request, z.strictObject({ agent: agentArgument }));
      const wasRetired = await rules.allow(agent);
      if (wasRetired) decisions.note({ kind: "allowed", subscriber: agent });
      audit({ agent: subscriberKey(agent), wasRetired });
      return { was_retired: wasRetired };
    }),
    routerRoute("exportRules", async () => pythonDocument(routerId, await rules.listConfirmed({}))),
    routerRoute(
      "importRules",
      async (request, audit) => {
        const { document, dry_run } = argumentsOf(request, z.strictObject({ document: z.unknown(), dry_run: dryRun }));
        const wanted = readPythonRules(routerId, document);
        const results = await pLimit(writesInFlightMax).map(wanted, async (rule) => ({
          query_id: rule.queryId,
          agent: subscriberKey(rule.subscriber),
          ...(await importRule(rule, dry_run, parts)),
        }));
        const count = results.filter(({ result }) => result === "created" || result === "updated").length;
        if (!dry_run) audit({ count });
        return { results };
      },
      { bodyBytesMax: 4 * 1024 * 1024 },
    ),
  ];
}

/** An import never takes a rule from another incarnation, which a running agent may hold. */
async function importRule(rule: Rule, isDryRun: boolean, { rules }: RouterParts): Promise<Omit<Imported, "query_id">> {
  const [held] = await rules.listConfirmed(rule);
  if (held?.incarnation === rule.incarnation && held.operations === rule.operations) return { result: "unchanged" };
  try {
    return { result: isDryRun ? rules.preview(rule) : await rules.put(rule) };
  } catch (error) {
    if (!(error instanceof RuleError)) throw error;
    return { result: error.code === "state_unavailable" ? "failed" : "refused", detail: error.message };
  }
}
