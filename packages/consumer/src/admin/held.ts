import type { TypedKey } from "@drasi-agent-router/runtime";
import type { DecisionRecord } from "../journal/decision-record.ts";
import type { JournalEntry } from "../journal/journal.ts";
import { decodeRecord } from "../journal/record.ts";
import { decodeTypedRecord, kindOf, watchKeysOf } from "../journal/typed-record.ts";
import { limits } from "../limits.ts";
import { rowChangeOf } from "../run/changes.ts";
import { groupHeldUntil } from "../schedule/group-limits.ts";
import { groupHashOf } from "../subscriptions/columns.ts";
import type { JournalSearch } from "./journal-search.ts";
import { type Held, type Why, whyHeld, whyOpen } from "./reasons.ts";
import { type StatusSources, storedFacts } from "./status.ts";

export interface Found extends Why {
  readonly at: number;
  readonly eventId: string;
  readonly journalId: number | null;
  readonly isReplay?: boolean | undefined;
}

interface HeldSources extends Pick<StatusSources, "context" | "settings" | "intents" | "policies" | "records"> {
  readonly record: DecisionRecord;
  readonly search: JournalSearch;
}

interface Sought {
  readonly queryId: string;
  readonly key: TypedKey;
  /** Event IDs and key hashes. */
  readonly marks: ReadonlySet<string>;
}

/** A row's latest changes that are still in the journal, with the waits that came of them or that wait for the row. */
export async function findHeld(sources: HeldSources, { queryId, key, marks }: Sought): Promise<Found[]> {
  const columns = Object.keys(key);
  const watchKeys = columns.length > 0 ? watchKeysOf(queryId, columns, { after: key }) : [];
  const [{ search }, intents] = [sources, await sources.intents.fresh()];
  const ids = await search.find({ queryId, columns, marks: [...marks, ...watchKeys] });
  const [{ journal }, { state }] = [search, search.journal.snapshot];
  const policies = await sources.policies.of(intents);
  const [policy, facts] = [policies.get(queryId), storedFacts(state, { intents, policies }, sources)];
  const spends = policy?.groups ? (await sources.records.refresh()).spends : undefined;
  const wakes = new Map(state.wakes.flatMap((wake) => wake.members.flat().map((id) => [id, wake] as const)));
  const [watchKey] = watchKeys;
  const isMarked = (found: readonly string[]): boolean => found.some((mark) => marks.has(mark));

  function held(
    id: number,
    { group, ...work }: Pick<Held, "incarnation" | "op" | "replayId"> & { group: string | undefined },
  ): Why {
    const ended = { ...facts, openCalls: [], spendOf: (each: string) => spends?.get(each) };
    const until = policy && group ? groupHeldUntil(group, policy, ended) : undefined;
    return whyHeld(
      { ...work, wake: wakes.get(id), groupHeldUntil: until },
      { intent: intents.get(queryId), policy, facts },
    );
  }

  function ofChange({ id, text }: JournalEntry): Omit<Found, "at" | "journalId"> | undefined {
    const record = decodeRecord(text, "value");
    const { eventId, event, subscriptionIncarnation: incarnation } = record.data;
    if (event.payload.source.queryId !== queryId) return undefined;
    if (!isMarked([eventId, ...sources.record.hashesOf(columns, event.payload)])) return undefined;
    const group = policy?.groups && groupHashOf(queryId, policy.groups.by, rowChangeOf(record, record));
    const replayId = record.isRedrive ? undefined : record.replay?.id;
    return { eventId, isReplay: replayId !== undefined, ...held(id, { incarnation, op: event.op, group, replayId }) };
  }

  function ofTypedRecord({ id, text }: JournalEntry): Omit<Found, "at" | "journalId"> | undefined {
    const record = decodeTypedRecord(text);
    if (record.kind === "spend") return undefined;
    const { eventId, incarnation, group } = record;
    const isOwn = record.queryId === queryId && isMarked([eventId, ...record.keyHashes]);
    if (record.kind === "resume")
      return isOwn ? { eventId, ...held(id, { incarnation, op: undefined, group }) } : undefined;
    return isOwn || (watchKey !== undefined && record.watch?.key === watchKey)
      ? { eventId, ...whyOpen(record) }
      : undefined;
  }

  const found: Found[] = [];
  while (ids.length > 0 && found.length < limits.explainedChangesMax) {
    for (const entry of await journal.read(ids.splice(-limits.explainedChangesMax))) {
      const why = kindOf(entry.text) ? ofTypedRecord(entry) : ofChange(entry);
      if (why) found.push({ at: entry.at, journalId: entry.id, ...why });
    }
  }
  return found;
}
