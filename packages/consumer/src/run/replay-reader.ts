import type { AgentDelivery } from "@drasi-agent-router/contracts";
import type { AgentContext } from "../context.ts";
import { fingerprintOf, readInboxMessage } from "../journal/inbox-message.ts";
import type { Journal } from "../journal/journal.ts";
import { receivedFingerprints } from "../journal/received-changes.ts";
import { decodeRecord, encodeReplayed } from "../journal/record.ts";
import type { FilledGap, ReplayFindings, ReplaySpan } from "../journal/replays.ts";
import type { SeenStore } from "../journal/seen-store.ts";
import { limits } from "../limits.ts";
import { type Intent, ruleOperations } from "../subscriptions/intent.ts";
import type { Policy } from "../subscriptions/policy.ts";
import { type HistoryPage, type PastChange, readHistory } from "../subscriptions/router-history.ts";
import type { Predicate } from "../subscriptions/where.ts";
import { rowChangeOf } from "./changes.ts";
import { Screener } from "./screener.ts";

export interface ReaderSources {
  readonly context: AgentContext;
  readonly seen: SeenStore;
  /** A reader of its own leaves the cached segments of the running wakes alone. */
  readonly openJournal: () => Journal;
}

/** The subscription as it now stands. Without its code, a process leaves its filters to the holder. */
export interface Recipient {
  readonly intent: Intent;
  readonly policy: Policy | undefined;
}

/** One change of a page, or its end, with all that has been found up to there. */
export interface Step {
  /** The journal's record of a change that was chosen. */
  readonly text: string | undefined;
  /** Where to read on. Nothing at the end of the span. */
  readonly cursor: string | undefined;
  readonly findings: ReplayFindings;
}

type Choice = { readonly text: string } | "unwanted" | "skipped";

/** Chooses the changes of one span from the router's history. A replay and its dry run share it, so they agree. */
export class ReplayReader {
  readonly #sources: ReaderSources;
  readonly #span: ReplaySpan;
  readonly #replayId: string;
  readonly #screener: Screener;
  #where: Predicate | undefined;
  #received: Set<string> | undefined;

  constructor(sources: ReaderSources, span: ReplaySpan, replayId: string) {
    this.#sources = sources;
    this.#span = span;
    this.#replayId = replayId;
    this.#screener = new Screener(sources.context.log);
  }

  /** Rejects as `readHistory` does, or with code `invalid_arguments` for a `where` that could never work. */
  async page(cursor: string | null, limit?: number): Promise<HistoryPage> {
    const { queryId, since, until, where, key, gap } = this.#span;
    if (where !== undefined) this.#where ??= (await import("../subscriptions/where.ts")).compileWhere(where);
    // A change is kept a little after it is routed, or earlier if its event was delivered twice.
    const slackMs = gap ? limits.gapSlackMs : 0;
    const from = since === null ? undefined : since - (gap?.sequences[0] === null ? 0 : slackMs);
    const start = cursor === null ? { since: from } : { after: cursor };
    return readHistory(this.#sources.context, { queryId, ...start, until: until + slackMs, key, limit });
  }

  /** The findings with what a page shows of history that has been lost. */
  withLosses(findings: ReplayFindings, { hasGap, keptSince }: HistoryPage, isFirst: boolean): ReplayFindings {
    const { since, until, gap } = this.#span;
    // A gap's span begins with a change that did come. What is lost of it shows later, in how many changes are found.
    const isLost = gap ? until < keptSince && isFirst : hasGap || (isFirst && since !== null && since < keptSince);
    return { ...findings, keptSince, isTruncated: findings.isTruncated || isLost };
  }

  /** Reads the page at a cursor. Its changes are judged only as the steps are taken. */
  async steps(cursor: string | null, before: ReplayFindings, recipient: Recipient): Promise<Iterable<Step>> {
    const page = await this.page(cursor);
    const { seen, openJournal } = this.#sources;
    if (this.#span.gap) this.#received ??= await receivedFingerprints(openJournal(), seen);
    return this.#stepsOf(page, this.withLosses(before, page, cursor === null), recipient);
  }

  *#stepsOf(page: HistoryPage, before: ReplayFindings, recipient: Recipient): Generator<Step> {
    const { gap } = this.#span;
    const { keptSince, isTruncated } = before;
    let { count, skipped, missedFound } = before;
    for (const change of page.changes) {
      if (gap && !this.#wasMissed(change, gap, recipient.intent)) continue;
      const choice = this.#choose(change, recipient);
      const text = typeof choice === "object" ? choice.text : undefined;
      count += Number(text !== undefined);
      skipped += Number(choice === "skipped");
      missedFound += Number(gap !== undefined);
      yield { text, cursor: change.cursor, findings: { count, skipped, missedFound, keptSince, isTruncated } };
    }
    const lacksMissed = gap !== undefined && page.isLast && missedFound < gap.missed;
    const findings = { count, skipped, missedFound, keptSince, isTruncated: isTruncated || lacksMissed };
    yield { text: undefined, cursor: page.isLast ? undefined : page.cursor, findings };
  }

  /** Other deliveries of the same events may have come, so only a change's fingerprint can tell. */
  #wasMissed(change: PastChange, { incarnation, sequences: [previous, next] }: FilledGap, intent: Intent): boolean {
    const { since, until } = this.#span;
    const sequence = BigInt(change.sequence);
    if (change.at < (since as number) && sequence < BigInt(previous ?? 0)) return false;
    if (change.at > until && sequence > BigInt(next)) return false;
    if (!ruleOperations(intent).includes(change.op)) return false;
    const delivery = this.#deliveryIn(this.#encode(change, incarnation));
    return !delivery || !this.#received?.has(fingerprintOf(delivery));
  }

  #choose(change: PastChange, { intent, policy }: Recipient): Choice {
    if (!intent.operations.includes(change.op)) return "unwanted";
    const text = this.#encode(change, intent.incarnation);
    if (!this.#deliveryIn(text)) return "skipped";
    const record = decodeRecord(text, "value");
    const [{ queryId }, rows] = [this.#span, rowChangeOf(record, record)];
    const narrowed = this.#screener.filter(queryId, { where: this.#where }, rows, [text, text]);
    if (narrowed) return narrowed.fate === "dead" ? "skipped" : "unwanted";
    // A row that the subscription's own filter cannot judge goes on, to become a dead letter as it would if live.
    const filtered = policy && this.#screener.filter(queryId, policy, rows, [text, text]);
    return filtered && filtered.fate !== "dead" ? "unwanted" : { text };
  }

  #encode(change: PastChange, incarnation: string): string {
    const { queryId, gap } = this.#span;
    const { routerId } = this.#sources.context;
    return encodeReplayed(change, { routerId, incarnation, queryId, replayId: this.#replayId, isMissed: !!gap });
  }

  /** Checks it as a delivery is checked at admission, so that nothing unreadable enters the journal. */
  #deliveryIn(text: string): AgentDelivery | undefined {
    const message = readInboxMessage(Buffer.from(text), this.#sources.context.routerId);
    return message.valid ? message.delivery : undefined;
  }
}
