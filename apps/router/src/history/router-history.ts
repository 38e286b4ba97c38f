import {
  type ChangeEvent,
  type EventContext,
  Histories,
  type HistorySetting,
  historySettingsOf,
  readHistoryDefault,
} from "@drasi-agent-router/reaction";
import { describeError, type Logger, type Storage } from "@drasi-agent-router/runtime";
import type { Catalog, QueryConfig } from "../catalog.ts";
import type { Decision } from "../admin/decisions.ts";
import { subscriberKey } from "../rules/rule.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import { encodeAudience } from "./audience.ts";

/** What became of deliveries that did not go straight to the inbox. It is stored in the history as a note. */
export interface LaterFate {
  readonly kind: "dead_letter" | "discarded" | "redriven";
  readonly agent: string;
  readonly eventIds: readonly string[];
  readonly reason: string;
}

export interface RouterHistoryParts {
  readonly routerId: string;
  readonly storage: Storage;
  readonly catalog: Catalog;
  readonly rules: Pick<RuleBook, "list">;
  readonly log: Logger;
}

/** The cause with which a gap is marked where an event was refused whole. */
export const droppedEvent = "dropped";

/** Keeps each routed event with what `explain` needs to know of it. */
export class RouterHistory {
  readonly histories: Histories;
  readonly #parts: RouterHistoryParts;
  /** By query, until one of its rules changes. */
  readonly #audiences = new Map<string, { config: QueryConfig | undefined; context: EventContext }>();
  readonly #notesInFlight = new Set<Promise<void>>();

  /** Throws a `ConfigError` for a bad default. */
  constructor(parts: RouterHistoryParts, defaultSetting: HistorySetting | undefined) {
    const { routerId, storage, catalog, log } = parts;
    const byDefault = readHistoryDefault(defaultSetting);
    this.#parts = parts;
    this.histories = new Histories({
      storage,
      log,
      owner: `router ${routerId}`,
      keyOf: (queryId) => catalog.get(queryId)?.key,
      settingsOf(queryId) {
        const config = catalog.get(queryId);
        return config && (config.history === undefined ? byDefault : historySettingsOf(config.history));
      },
    });
  }

  /**
   * To be called as the event's rules are matched. Stores the event with those rules once `isSent` gives true, and
   * resolves with false if the store failed. Gives nothing for a query that keeps no history.
   */
  keep(event: ChangeEvent, at: number, isSent: Promise<boolean>): Promise<boolean> | undefined {
    const { queryId, sequence } = event;
    const history = this.histories.of(queryId);
    if (!history) return undefined;
    const context = this.#audienceOf(queryId);
    return history.append(event, { at, context, onlyIf: isSent }).then(
      () => true,
      (error: unknown) => {
        const fields = { queryId, sequence, cause: describeError(error) };
        this.#parts.log.warn(fields, "Could not store an event in the query's history.");
        return false;
      },
    );
  }

  /** Takes every decision, and stores in the background those that bear on a row's story. */
  note(decision: Decision): void {
    if ("rule" in decision) {
      this.#audiences.delete(decision.rule.queryId);
    } else if (decision.kind === "gap" || decision.kind === "dropped") {
      const cause = decision.kind === "dropped" ? droppedEvent : "";
      if (decision.queryId !== undefined) this.#track(this.histories.of(decision.queryId)?.markGap(cause));
    } else if ("eventIds" in decision) {
      const { kind, subscriber, reason } = decision;
      for (const [queryId, eventIds] of byQuery(decision.eventIds)) {
        const fate: LaterFate = { kind, agent: subscriberKey(subscriber), eventIds, reason };
        this.#track(this.histories.of(queryId)?.note(JSON.stringify(fate)));
      }
    }
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#notesInFlight, this.histories.stop()]);
  }

  #audienceOf(queryId: string): EventContext {
    const config = this.#parts.catalog.get(queryId);
    const known = this.#audiences.get(queryId);
    if (known && known.config === config) return known.context;
    const context = encodeAudience(this.#parts.rules.list({ queryId }), config);
    this.#audiences.set(queryId, { config, context });
    return context;
  }

  #track(writing: Promise<void> | undefined): void {
    if (!writing) return;
    const tracked: Promise<void> = writing
      .catch((error: unknown) => this.#parts.log.warn({ cause: describeError(error) }, "Could not annotate a history."))
      .finally(() => this.#notesInFlight.delete(tracked));
    this.#notesInFlight.add(tracked);
  }
}

function byQuery(eventIds: readonly string[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const eventId of eventIds) {
    const queryId = decodeURIComponent(eventId.split(":")[2] ?? "");
    const group = groups.get(queryId) ?? [];
    group.push(eventId);
    groups.set(queryId, group);
  }
  return groups;
}
