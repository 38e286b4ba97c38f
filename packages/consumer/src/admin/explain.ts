import { AdminError, describeIssue, type TypedKey } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { DecisionRecord } from "../journal/decision-record.ts";
import { type Gap, gapSummaryOf } from "../journal/gap.ts";
import { limits } from "../limits.ts";
import { type Found, findHeld } from "./held.ts";
import type { JournalSearch } from "./journal-search.ts";
import { type Why, whyEnded } from "./reasons.ts";
import type { StatusSources } from "./status.ts";

/** A change matches by its key, or by one of the event IDs. */
export interface Question {
  readonly queryId: string;
  /** A value for each column of the subscription's `key`. 101 and "101" are the same. */
  readonly key?: TypedKey | undefined;
  readonly eventIds?: readonly string[] | undefined;
}

/** Its own reason is that of an open wait or approval, or else of the latest change that was neither only `followed` nor in a cancelled replay. */
export interface Explanation extends Why {
  /** The latest 100, in the order of `at`, which is when each arrived. A replayed one comes again, with `isReplay`. */
  readonly changes: readonly (Why & { readonly at: number; readonly eventId: string; readonly isReplay?: true })[];
  /** What was decided before this time is not on record. */
  readonly unknownBefore: number;
  /** Those of the agent's latest gaps that are in this query. A change that never came may be in one. */
  readonly gaps: readonly Gap[];
}

export interface ExplainSources
  extends Pick<StatusSources, "context" | "settings" | "intents" | "policies" | "seen" | "records"> {
  readonly record: DecisionRecord;
  readonly search: JournalSearch;
}

const questionSchema = z.strictObject({
  queryId: z.string().min(1),
  key: z.record(z.string(), z.union([z.string(), z.number(), z.bigint(), z.boolean()])).optional(),
  eventIds: z.array(z.string()).optional(),
});

export async function explain(sources: ExplainSources, question: Question): Promise<Explanation> {
  const { error } = questionSchema.safeParse(question);
  if (error) throw new AdminError("invalid_arguments", describeIssue(error));
  const { queryId, key = {}, eventIds } = question;
  const { record } = sources;
  const given = Object.keys(key);
  if (given.length === 0 && !eventIds) throw new AdminError("invalid_arguments", "Give a key, or event IDs.");
  await record.open();
  const marks = new Set([...(eventIds ?? []), ...(given.length > 0 ? record.hashesOf(given, { after: key }) : [])]);

  // The journal comes first, so that a change which leaves it meanwhile is met in the record.
  const held = await findHeld(sources, { queryId, key, marks });
  const { found, since: unknownBefore } = await record.find(queryId, marks, 2 * limits.explainedChangesMax);
  const ended = new Set(found.map(({ journalId }) => journalId));
  const hasModelWhere = sources.intents.latest.get(queryId)?.narrowing?.where !== undefined;
  const changes = [
    ...found.map((each): Found => ({ ...each, ...withModelNote(whyEnded(each), each.reason, hasModelWhere) })),
    ...held.filter(({ journalId }) => !ended.has(journalId)),
  ]
    .sort((a, b) => a.at - b.at || (a.journalId ?? Number.MAX_VALUE) - (b.journalId ?? Number.MAX_VALUE))
    .slice(-limits.explainedChangesMax)
    .map(({ at, eventId, reason, detail, isReplay }) => ({
      at,
      eventId,
      reason,
      detail,
      ...(isReplay && { isReplay }),
    }));
  const gaps = gapSummaryOf(await sources.seen.refresh()).latest.filter((gap) => gap.queryId === queryId);
  const { reason, detail } = decisiveOf(changes) ?? withGaps(whyUnknown(sources, question, unknownBefore), gaps);
  return { reason, detail, changes, unknownBefore, gaps };
}

function decisiveOf(changes: readonly Why[]): Why | undefined {
  return (
    changes.findLast(({ reason }) => reason === "open_approval" || reason === "open_wait") ??
    changes.findLast(({ reason }) => reason !== "followed" && reason !== "replay_cancelled") ??
    changes.at(-1)
  );
}

/** The record does not say which of the two filters was false. Neither is quoted, since explain needs no token. */
function withModelNote({ reason, detail }: Why, cause: string, hasModelWhere: boolean): Why {
  if (!hasModelWhere || (cause !== "where" && cause !== "no_longer_matches")) return { reason, detail };
  return { reason, detail: `${detail} That where now includes a filter that a model set.` };
}

function withGaps({ reason, detail }: Why, gaps: readonly Gap[]): Why {
  const missed = gaps.reduce((sum, gap) => sum + gap.missed, 0);
  if (missed === 0) return { reason, detail };
  return { reason, detail: `${detail} It may be in a gap: ${missed} of this query's deliveries never came.` };
}

function whyUnknown(
  { policies, record }: ExplainSources,
  { queryId, key = {}, eventIds }: Question,
  since: number,
): Why {
  const reason = "never_received";
  if (!record.isOn) return { reason, detail: "It is not in the journal, and the decision record is off." };
  const columns = policies.keyOf(queryId);
  const isKey = columns?.toSorted().join() === Object.keys(key).sort().join();
  if (isKey || eventIds?.length) {
    return { reason, detail: `No such change is on record. Unknown before ${new Date(since).toISOString()}.` };
  }
  if (columns && !eventIds) {
    throw new AdminError("invalid_arguments", `Give a value for exactly these key columns: ${columns.join(", ")}.`);
  }
  const detail = "It is not in the journal. No subscription has that key, so only an event ID finds a finished change.";
  return { reason, detail };
}
