import { hash } from "node:crypto";
import { agentInboxTopic, rowEventId } from "@drasi-agent-router/contracts";
import { type ChangeEvent, type Changes, type Operation, operations } from "@drasi-agent-router/reaction";
import type { HeldDelivery } from "./delivery/held-delivery.ts";
import type { Rule } from "./rules/rule.ts";

/** One packed event's deliveries to one inbox: at least one, each made only as it is taken. */
export interface InboxBatch {
  readonly inbox: string;
  readonly rule: Rule;
  /** Roughly the length of all its messages. */
  readonly characters: number;
  readonly count: number;
  readonly routedAt: number;
  /** What `cloudEventOf` takes. */
  membersAt(index: number): string;
  heldAt(index: number): HeldDelivery;
}

/** The text of a delivery that depends on its rule alone. */
interface RuleParts {
  readonly inbox: string;
  /** From after the trace attributes to the `eventId`. */
  readonly middle: string;
}

/** The text of a delivery that depends on its query alone. */
interface QueryParts {
  /** An event ID up to its sequence, in ASCII with nothing to escape. */
  readonly idPrefix: string;
  /** A change's `source` up to its time. */
  readonly source: string;
}

const json = JSON.stringify;
const envelopeCharacters = 600;
/** The text of this many changes per operation is shared by all inboxes. The rest is made again for each. */
const sharedChangesMax = 4_096;

/** Splices deliveries together as text, so that rows come out as they went in and nothing is parsed per inbox. */
export class Envelopes {
  readonly #routerId: string;
  readonly #brokerName: string;
  readonly #parts = new WeakMap<Rule, RuleParts>();
  readonly #queries = new Map<string, QueryParts>();

  constructor({ routerId, brokerName }: { routerId: string; brokerName: string }) {
    this.#routerId = routerId;
    this.#brokerName = brokerName;
  }

  /** Each rule must want at least one of the event's changes. */
  batches(event: ChangeEvent, rules: readonly Rule[], nowMs: number): InboxBatch[] {
    const query = this.#queries.get(event.queryId) ?? this.#makeQueryParts(event.queryId);
    const texts = new EventTexts(event, query, Math.floor(nowMs));
    return rules.map((rule) => new Batch(rule, this.#parts.get(rule) ?? this.#makeParts(rule), texts));
  }

  #makeQueryParts(queryId: string): QueryParts {
    const parts = {
      idPrefix: rowEventId(queryId, 0, "i", 0).slice(0, -"0:i:0".length),
      source: `"source":{"queryId":${json(queryId)},"ts_ms":`,
    };
    this.#queries.set(queryId, parts);
    return parts;
  }

  #makeParts(rule: Rule): RuleParts {
    const inbox = agentInboxTopic(this.#routerId, rule.subscriber);
    const source = `/drasi-agent-router/${this.#routerId.split("/").map(encodeURIComponent).join("/")}`;
    // A raw publish adds nothing, so `topic` and `pubsubname` are ours to give.
    const parts = {
      inbox,
      middle: [
        `,"source":${json(source)},"type":"com.dapr.event.sent","datacontenttype":"application/json"`,
        `,"topic":"${inbox}","pubsubname":${json(this.#brokerName)}`,
        `,"data":{"schemaVersion":1,"routerId":${json(this.#routerId)}`,
        `,"subscriptionIncarnation":${json(rule.incarnation)},"eventId":`,
      ].join(""),
    };
    this.#parts.set(rule, parts);
    return parts;
  }
}

/** Holds no message, so that a large event is never held once per inbox. */
class Batch implements InboxBatch {
  readonly inbox: string;
  readonly rule: Rule;
  readonly characters: number;
  readonly count: number;
  readonly routedAt: number;
  readonly #parts: RuleParts;
  readonly #event: EventTexts;
  readonly #wanted: readonly ChangeTexts[];

  constructor(rule: Rule, parts: RuleParts, event: EventTexts) {
    this.inbox = parts.inbox;
    this.rule = rule;
    this.characters = event.characters;
    this.routedAt = event.routedAt;
    this.#parts = parts;
    this.#event = event;
    this.#wanted = event.byOperation.filter(({ operation }) => rule.operations.includes(operation));
    this.count = this.#wanted.reduce((sum, { count }) => sum + count, 0);
  }

  membersAt(index: number): string {
    const [texts, position] = this.#locate(index);
    return this.#event.trace + this.#parts.middle + texts.dataAt(position);
  }

  heldAt(index: number): HeldDelivery {
    const [texts, position] = this.#locate(index);
    return {
      queryId: this.rule.queryId,
      incarnation: this.rule.incarnation,
      eventId: texts.eventIdAt(position),
      packedEvent: this.#event.digest,
      routedAt: this.routedAt,
      members: this.membersAt(index),
    };
  }

  #locate(index: number): [texts: ChangeTexts, position: number] {
    let position = index;
    for (const texts of this.#wanted) {
      if (position < texts.count) return [texts, position];
      position -= texts.count;
    }
    throw new RangeError("The batch has no such message.");
  }
}

/** The text that all inboxes' deliveries of one packed event share. */
class EventTexts {
  readonly routedAt: number;
  readonly trace: string;
  readonly byOperation: readonly ChangeTexts[];
  readonly characters: number;
  readonly #content: Buffer;
  #digest: string | undefined;

  constructor(event: ChangeEvent, query: QueryParts, routedAt: number) {
    this.routedAt = routedAt;
    this.trace = traceAttributes(event);
    this.byOperation = operations
      .filter((operation) => event.changes[operation].length > 0)
      .map((operation) => new ChangeTexts(event, { operation, query, routedAt }));
    this.characters = this.byOperation.reduce(
      (sum, { count }) => sum + count * envelopeCharacters,
      event.content.length,
    );
    this.#content = event.content;
  }

  /** Drasi can reuse a sequence, so only the content tells one event from another. Only an outbox needs to. */
  get digest(): string {
    return (this.#digest ??= hash("sha256", this.#content).slice(0, 32));
  }
}

/** Dapr reads `traceid` where W3C says `traceparent`. */
function traceAttributes({ trace }: ChangeEvent): string {
  if (!trace) return "";
  const state = trace.tracestate === undefined ? "" : `,"tracestate":${json(trace.tracestate)}`;
  return `,"traceid":"${trace.traceparent}","traceparent":"${trace.traceparent}"${state}`;
}

/** The same, for one operation's changes. */
class ChangeTexts {
  readonly operation: Operation;
  readonly count: number;
  readonly #changes: Changes;
  /** The `eventId` up to the position, and what follows it. */
  readonly #eventId: string;
  readonly #afterEventId: string;
  readonly #shared: string[] = [];

  constructor(event: ChangeEvent, given: { operation: Operation; query: QueryParts; routedAt: number }) {
    const { operation, query, routedAt } = given;
    const { sequence, sourceTimeMs } = event;
    this.operation = operation;
    this.#changes = event.changes[operation];
    this.count = this.#changes.length;
    this.#eventId = `${query.idPrefix}${sequence}:${operation}:`;
    const head = `"op":"${operation}","seq":${sequence},"ts_ms":${routedAt}`;
    this.#afterEventId = `","event":{${head},"payload":{${query.source}${sourceTimeMs}}`;
  }

  eventIdAt(position: number): string {
    return this.#eventId + position;
  }

  /** From the `eventId`'s value to the end of the CloudEvent. */
  dataAt(position: number): string {
    return position < sharedChangesMax ? (this.#shared[position] ??= this.#make(position)) : this.#make(position);
  }

  #make(position: number): string {
    const before = this.operation === "i" ? "" : `,"before":${this.#changes.before(position)}`;
    const after = this.operation === "d" ? "" : `,"after":${this.#changes.after(position)}`;
    // A join gives one flat string, where `+` gives a tree that every inbox's copy would walk again.
    return ['"', this.#eventId, position, this.#afterEventId, before, after, "}}}}"].join("");
  }
}
