import { hash } from "node:crypto";
import { agentInboxTopic, rowEventId } from "@drasi-agent-router/contracts";
import { type ChangeEvent, type Operation, operations } from "@drasi-agent-router/reaction";
import type { Rule } from "./rules/rule.ts";

/** One packed event's deliveries to one inbox. */
export interface InboxBatch {
  readonly inbox: string;
  readonly rule: Rule;
  /** Roughly the length of all its messages. */
  readonly characters: number;
  /** Whole CloudEvents, at least one, made only as they are taken: a large event is never held once per inbox. */
  readonly messages: () => Iterable<string>;
}

/** The text of a delivery that depends on its rule alone. */
interface RuleParts {
  readonly inbox: string;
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

/** The text that all of an event's deliveries share. */
interface EventParts {
  readonly digest: string;
  readonly trace: string;
  readonly texts: readonly { operation: Operation; count: number; textAt: (position: number) => string }[];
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
    const trace = traceAttributes(event);
    const wanted = operations.filter((operation) => event.changes[operation].length > 0);
    const query = this.#queries.get(event.queryId) ?? this.#makeQueryParts(event.queryId);
    const texts = wanted.map((operation) => ({
      operation,
      count: event.changes[operation].length,
      textAt: changeTexts(event, { operation, query, nowMs }),
    }));
    const shared = { digest, trace, texts };
    const changeCount = wanted.reduce((sum, operation) => sum + event.changes[operation].length, 0);
    const characters = event.content.length + changeCount * envelopeCharacters;
    return rules.map((rule) => {
      const parts = this.#parts.get(rule) ?? this.#makeParts(rule);
      return { inbox: parts.inbox, rule, characters, messages: () => messages(shared, rule, parts) };
    });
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
      head: `{"specversion":"1.0","id":"${inbox.slice(-52, -26)}-`,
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

// Declared inside `batches`, this would be a new generator type for every event, which V8 cannot optimise for.
function* messages({ digest, trace, texts }: EventParts, rule: Rule, { head, middle }: RuleParts): Generator<string> {
  for (const { operation, count, textAt } of texts) {
    if (!rule.operations.includes(operation)) continue;
    const [start, rest] = [`${head}${digest}-${operation}`, `"${trace}${middle}`];
    for (let position = 0; position < count; position++) yield `${start}${position}${rest}${textAt(position)}`;
  }
}

/** Dapr reads `traceid` where W3C says `traceparent`. */
function traceAttributes({ trace }: ChangeEvent): string {
  if (!trace) return "";
  const state = trace.tracestate === undefined ? "" : `,"tracestate":${json(trace.tracestate)}`;
  return `,"traceid":"${trace.traceparent}","traceparent":"${trace.traceparent}"${state}`;
}

/** Gives the text from a change's `eventId` to the end of its delivery. */
function changeTexts(
  event: ChangeEvent,
  { operation, query, nowMs }: { operation: Operation; query: QueryParts; nowMs: number },
): (position: number) => string {
  const { sequence, sourceTimeMs } = event;
  const changes = event.changes[operation];
  const idPrefix = `"${query.idPrefix}${sequence}:${operation}:`;
  const source = `${query.source}${sourceTimeMs}}`;
  const opening = `","event":{"op":"${operation}","seq":${sequence},"ts_ms":${Math.floor(nowMs)},"payload":{${source}`;
  const shared: string[] = [];
  const make = (position: number): string => {
    const before = operation === "i" ? "" : `,"before":${changes.before(position)}`;
    const after = operation === "d" ? "" : `,"after":${changes.after(position)}`;
    // A join gives one flat string, where `+` gives a tree that every inbox's copy would walk again.
    return [idPrefix, position, opening, before, after, "}}}}"].join("");
  };
  return (position) => (position < sharedChangesMax ? (shared[position] ??= make(position)) : make(position));
}
