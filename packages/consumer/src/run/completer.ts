import type { DeadLetters } from "@drasi-agent-router/runtime";
import type { AgentContext } from "../context.ts";
import type { Journal } from "../journal/journal.ts";
import { decodeRecord } from "../journal/record.ts";
import type { Completion } from "../schedule/lane.ts";
import { lastOf } from "../schedule/pending-change.ts";
import { eventIdsOf, inPages, loadEntries, rowChangeOf } from "./changes.ts";
import type { Observer } from "./observer.ts";

export interface CompleterSources {
  readonly context: AgentContext;
  readonly journal: Journal;
  readonly deadLetters: DeadLetters;
  readonly observer: Observer;
}

/**
 * Does what needs a change's rows before it leaves the journal: stores its dead letter, and hashes its key for the
 * decision record. It may be called again after a rejection.
 */
export async function prepareCompletions(
  completions: readonly Completion[],
  sources: CompleterSources,
): Promise<Completion[]> {
  await recordDeadLetters(completions, sources);
  const { journal, observer } = sources;
  const lacking = completions.filter(
    ({ queryId, keyHashes, changes }) => !keyHashes && !changes[0].resume && observer.recordsKeysOf(queryId),
  );
  const found = new Map<Completion, string[]>();
  // The changes of one completion have one key, so the last can speak for all.
  for (const page of inPages(lacking, ({ changes }) => lastOf(changes).bytes)) {
    const entries = await loadEntries(
      journal,
      page.map(({ changes }) => lastOf(changes)),
    );
    for (const completion of page) {
      const record = decodeRecord(entries.get(lastOf(completion.changes).id)?.text as string, "value");
      found.set(completion, observer.keyHashesOf(completion.queryId, rowChangeOf(record, record)));
    }
  }
  return completions.map((each) => (found.has(each) ? { ...each, keyHashes: found.get(each) } : each));
}

async function recordDeadLetters(completions: readonly Completion[], sources: CompleterSources): Promise<void> {
  const { context, journal, deadLetters, observer } = sources;
  const dead = completions
    .filter(({ outcome }) => outcome.fate === "dead")
    .flatMap(({ queryId, changes, outcome }) => changes.map((change) => ({ queryId, change, outcome })));
  for (const page of inPages(dead, ({ change }) => change.bytes)) {
    const entries = await loadEntries(
      journal,
      page.map(({ change }) => change),
    );
    const letters = page.map(({ queryId, change, outcome: { reason, detail } }) => ({
      mergeId: `journal:${change.id}`,
      recipient: context.inbox,
      queryId,
      eventId: eventIdsOf(queryId, [change])[0],
      reason,
      detail,
      original: entries.get(change.id)?.text as string,
    }));
    for (const { queryId, eventId, reason } of await deadLetters.record(letters)) {
      observer.metrics?.deadLetters.inc({ reason });
      context.log.error({ queryId, eventId, reason }, "Made a dead letter of a change.");
    }
  }
}
