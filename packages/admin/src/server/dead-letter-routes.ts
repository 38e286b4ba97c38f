import { AdminError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { LetterSummary, SettledPage } from "../generated/types.ts";
import {
  type DeadLetterAdmin,
  type FoundLetter,
  type LetterFilter,
  redrivesPerSecond,
  type Settled,
} from "./dead-letter-admin.ts";
import { type AdminRoute, argumentsOf } from "./guard.ts";
import { routerRoute } from "./typed-routes.ts";

const pageLettersMax = 1_000;
const pageBytesMax = 32 * 1024 * 1024;

const text = z.string().min(1).optional();
const time = z.coerce.number().optional();
const lacks = z.enum(["agent", "query", "both"]).optional();
const filters = { agent: text, query_id: text, lacks, reason: text, since: time, until: time, after: text };
const listing = z.strictObject({ ...filters, limit: z.coerce.number().int().min(1).max(pageLettersMax).default(100) });
const choosing = z.strictObject({
  ...filters,
  ids: z.array(z.string()).min(1).max(pageLettersMax).optional(),
  dry_run: z.boolean().default(false),
});
const redriving = choosing.extend({
  per_second: z.int().min(1).max(redrivesPerSecond.max).default(redrivesPerSecond.usual),
});

/** An agent's are the same as a router's. Each request does one page. Send its `next` as `after`, until that is null. */
export function deadLetterRoutes(admin: DeadLetterAdmin): AdminRoute[] {
  async function page(
    { query_id: queryId, ...filter }: LetterFilter & { query_id?: string | undefined },
    limit: number,
  ): Promise<{ found: FoundLetter[]; next: string | null }> {
    const found: FoundLetter[] = [];
    let bytes = 0;
    for await (const each of admin.find({ ...filter, queryId })) {
      if (found.length === limit || bytes > pageBytesMax) return { found, next: found.at(-1)?.id ?? null };
      found.push(each);
      bytes += each.letter.original.length;
    }
    return { found, next: null };
  }

  return [
    routerRoute("listLetters", async (request) => {
      const { limit, ...filter } = argumentsOf(request, listing);
      const { found, next } = await page(filter, limit);
      return { dead_letters: found.map(summaryOf), next };
    }),
    routerRoute("showLetter", async (request, audit) => {
      const { id } = argumentsOf(request, z.strictObject({ id: z.string() }));
      const [found] = (await page({ ids: [id] }, 1)).found;
      if (!found) throw new AdminError("not_found", "There is no such dead letter. It may have been removed.");
      audit({ id: found.id });
      return { ...summaryOf(found), detail: found.letter.detail ?? null, original: found.letter.original.toString() };
    }),
    routerRoute("redriveLetters", async (request, audit) => {
      const { dry_run: dryRun, per_second: perSecond, ...filter } = argumentsOf(request, redriving);
      // A page takes about a second.
      const { found, next } = await page(filter, dryRun ? pageLettersMax : perSecond);
      const settled: Settled[] = [];
      try {
        for (const each of found) {
          settled.push(await admin.redrive(each, { dryRun, perSecond }));
          // What failed for one letter would most likely fail, as slowly, for the rest of the page.
          if (settled.at(-1)?.result === "failed") return outcomeOf(settled, each.id);
        }
        return outcomeOf(settled, next);
      } finally {
        if (!dryRun) audit(tallyOf(settled, filter));
      }
    }),
    routerRoute("discardLetters", async (request, audit) => {
      const { dry_run: dryRun, ...filter } = argumentsOf(request, choosing);
      const { found, next } = await page(filter, pageLettersMax);
      const settled = await admin.discard(found, { dryRun });
      if (!dryRun) audit(tallyOf(settled, filter));
      return outcomeOf(settled, next);
    }),
  ];
}

/** A handler that gives up words its own reason, and may quote a row, so that is for `show` alone. */
function summaryOf({ id, box, letter }: FoundLetter): LetterSummary {
  return {
    id,
    at: letter.at,
    agent: box.agent ?? null,
    query_id: letter.queryId ?? null,
    event_id: letter.eventId ?? null,
    reason: letter.reason,
    detail: (letter.reason === "gave_up" ? undefined : letter.detail) ?? null,
    bytes: letter.original.length,
  };
}

function outcomeOf(settled: readonly Settled[], next: string | null): SettledPage {
  return {
    results: settled.map((each) => ({ ...summaryOf(each), result: each.result, detail: each.detail ?? null })),
    next,
  };
}

function tallyOf(settled: readonly Settled[], filter: object): Record<string, string | number> {
  const counts: Record<string, number> = {};
  for (const { result } of settled) counts[result] = (counts[result] ?? 0) + 1;
  return { filter: JSON.stringify(filter), ...counts };
}
