import { hash } from "node:crypto";
import { agentInboxTopic, rowEventId } from "@drasi-agent-router/contracts";
import { type ChangeEvent, type Changes, type Operation, operations } from "@drasi-agent-router/reaction";
import type { Messages } from "./delivery/calls.ts";
import type { Rule } from "./rules/rule.ts";

/** One packed event's deliveries to one inbox: whole CloudEvents, at least one. */
export interface InboxBatch extends Messages {
  readonly inbox: string;
  /** Names the inbox and the query together. */
  readonly lane: string;
  readonly rule: Rule;
  /** Roughly the length of all its messages. */
  readonly characters: number;
}

/** The text of a delivery that depends on its rule alone. */
interface RuleParts {
  readonly inbox: string;
  readonly lane: string;
  /** From the start to where the CloudEvent's `id` begins to depend on the change. */
  readonly head: string;
  /** From after the attributes that depend on the event, to the `eventId`. */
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
    // Drasi can reuse a sequence, so only the content tells a retry from a new event.
    const digest = hash("sha256", event.content).slice(0, 32);
    const query = this.#queries.get(event.queryId) ?? this.#makeQueryParts(event.queryId);
    const texts: ChangeTexts[] = [];
    let characters = event.content.length;
    for (const operation of operations) {
      const { length } = event.changes[operation];
      if (length > 0) texts.push(new ChangeTexts(event, { operation, query, digest, nowMs }));
      characters += length * envelopeCharacters;
    }
    return rules.map((rule) => new Batch(rule, this.#parts.get(rule) ?? this.#makeParts(rule), texts, characters));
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
      lane: inbox + rule.queryId,
      head: ['{"specversion":"1.0","id":"', inbox.slice(-52, -26), "-"].join(""),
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
  readonly lane: string;
  readonly rule: Rule;
  readonly characters: number;
  readonly count: number;
  readonly #parts: RuleParts;
  readonly #texts: readonly ChangeTexts[];

  constructor(rule: Rule, parts: RuleParts, texts: readonly ChangeTexts[], characters: number) {
    this.inbox = parts.inbox;
    this.lane = parts.lane;
    this.rule = rule;
    this.characters = characters;
    this.#parts = parts;
    this.#texts = texts.filter(({ operation }) => rule.operations.includes(operation));
    this.count = this.#texts.reduce((sum, { count }) => sum + count, 0);
  }

  at(index: number): string {
    let position = index;
    for (const texts of this.#texts) {
      if (position < texts.count) return texts.splice(this.#parts, position);
      position -= texts.count;
    }
    throw new RangeError("The batch has no such message.");
  }
}

/** Dapr reads `traceid` where W3C says `traceparent`. */
function traceAttributes({ trace }: ChangeEvent): string {
  if (!trace) return "";
  const state = trace.tracestate === undefined ? "" : `,"tracestate":${json(trace.tracestate)}`;
  return `,"traceid":"${trace.traceparent}","traceparent":"${trace.traceparent}"${state}`;
}

/** The text that all inboxes' deliveries of one operation's changes share. */
class ChangeTexts {
  readonly operation: Operation;
  readonly count: number;
  readonly #changes: Changes;
  /** The CloudEvent's `id` from the event's part up to the position, and what follows the position. */
  readonly #id: string;
  readonly #afterId: string;
  /** The same for the `eventId`. */
  readonly #eventId: string;
  readonly #afterEventId: string;
  readonly #shared: [attributes: string, data: string][] = [];

  constructor(event: ChangeEvent, given: { operation: Operation; query: QueryParts; digest: string; nowMs: number }) {
    const { operation, query, digest, nowMs } = given;
    const { sequence, sourceTimeMs } = event;
    this.operation = operation;
    this.#changes = event.changes[operation];
    this.count = this.#changes.length;
    this.#id = `${digest}-${operation}`;
    this.#afterId = `"${traceAttributes(event)}`;
    this.#eventId = `"${query.idPrefix}${sequence}:${operation}:`;
    const head = `"op":"${operation}","seq":${sequence},"ts_ms":${Math.floor(nowMs)}`;
    this.#afterEventId = `","event":{${head},"payload":{${query.source}${sourceTimeMs}}`;
  }

  splice({ head, middle }: RuleParts, position: number): string {
    const texts =
      position < sharedChangesMax ? (this.#shared[position] ??= this.#make(position)) : this.#make(position);
    return head + texts[0] + middle + texts[1];
  }

  #make(position: number): [attributes: string, data: string] {
    const before = this.operation === "i" ? "" : `,"before":${this.#changes.before(position)}`;
    const after = this.operation === "d" ? "" : `,"after":${this.#changes.after(position)}`;
    // A join gives one flat string, where `+` gives a tree that every inbox's copy would walk again.
    return [
      [this.#id, position, this.#afterId].join(""),
      [this.#eventId, position, this.#afterEventId, before, after, "}}}}"].join(""),
    ];
  }
}
