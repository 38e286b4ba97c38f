import { isUtf8 } from "node:buffer";
import {
  arrayNames,
  type DataOutline,
  type EnvelopeOutline,
  outlineEnvelope,
  wholeNumberDigitsMax,
} from "./event-outline.ts";
import { ScanError } from "./json-syntax.ts";
import { Changes, controlSignals, operations, type PackedEvent, type TraceContext } from "./packed-event.ts";
import { intakeLimits, notUtf8, type Refusal, refusal, tooLarge, tooManyRows } from "./refusal.ts";

/** The topic on which Drasi publishes a query's packed events. */
export function resultsTopic(queryId: string): string {
  return `${queryId}-results`;
}

/** What a query's file may say of how its packed events are read. */
export interface IntakeOptions {
  /** Takes an update with `before: null` as an insert, placed after the event's own inserts. */
  readonly nullBeforeAsInsert?: boolean | undefined;
  /** Takes an update with `before: null` as an update that has no `before`. */
  readonly allowNullBefore?: boolean | undefined;
  /** Leaves out the rows that Drasi sends at bootstrap, so that their event has no changes. */
  readonly skipBootstrap?: boolean | undefined;
}

/** Checks a CloudEvent that came on a query's topic, whole and in one pass. One bad row refuses the event. */
export function readPackedEvent(body: Buffer, queryId: string, options: IntakeOptions = {}): PackedEvent | Refusal {
  const envelope = scan(body, queryId);
  if ("reason" in envelope) return envelope;
  const { data } = envelope;
  if (!envelope.isVersion1) return refusal("not_cloud_event", 'specversion must be "1.0".');
  const missing = requiredAttributes.find((name) => !envelope.has[name]);
  if (missing) return refusal("not_cloud_event", `${missing} must be a non-empty string.`);
  // `topic` is Dapr's extension, and a raw publish may lack it. `pubsubname` is the publisher's, so it says nothing.
  if (envelope.hasOtherTopic) return refusal("wrong_topic", "topic is not that of the query whose route it came to.");
  if (!data) return refusal("malformed_event", "data must be a JSON object.");
  const result = judge(data, { body, queryId, trace: traceOf(envelope) }, options);
  return result.kind === "refused" && data.sequence ? { ...result, sequence: data.sequence } : result;
}

const requiredAttributes = ["id", "source", "type"] as const;

function scan(body: Buffer, queryId: string): EnvelopeOutline | Refusal {
  if (body.length > intakeLimits.eventBytesMax) return tooLarge;
  if (!isUtf8(body)) return notUtf8;
  try {
    return outlineEnvelope(body, { queryId, topic: resultsTopic(queryId) });
  } catch (error) {
    return unscannable(error);
  }
}

/** Throws again anything but a `ScanError`. */
export function unscannable(error: unknown): Refusal {
  if (!(error instanceof ScanError)) throw error;
  if (error.code === "length") return tooManyRows;
  return error.code === "depth"
    ? refusal("too_deep", `A value nests over ${intakeLimits.rowLevelsMax} levels deep, at byte ${error.offset}.`)
    : refusal("not_json", `The message is not JSON, at byte ${error.offset}.`);
}

function judge(
  data: DataOutline,
  { body, queryId, trace }: { body: Buffer; queryId: string; trace: TraceContext | undefined },
  options: IntakeOptions,
): PackedEvent | Refusal {
  const { kind, sequence, sourceTimeMs, signal, rows } = data;
  if (!kind) return refusal("unknown_kind", 'kind must be "change" or "control".');
  if (!data.isOfQuery) return refusal("wrong_query", "queryId is not the query whose topic it came on.");
  if (sequence === undefined || sourceTimeMs === undefined) {
    const name = sequence === undefined ? "sequence" : "sourceTimeMs";
    return refusal(
      "malformed_event",
      `${name} must be an integer from 0 up, in at most ${wholeNumberDigitsMax} digits.`,
    );
  }
  if (kind === "control") {
    if (!signal) return refusal("unknown_kind", `controlSignal.kind must be one of ${controlSignals.join(", ")}.`);
    return { kind, queryId, sequence, sourceTimeMs, trace, signal };
  }
  const { i, u, d } = rows;
  if (!i || !u || !d) {
    const names = operations.filter((operation) => !rows[operation]).map((operation) => arrayNames[operation]);
    return refusal("malformed_event", `${names[0]} must be an array.`);
  }
  if (i.count + u.count + d.count > intakeLimits.rowsPerEventMax) return tooManyRows;
  const fault = i.fault ?? u.fault ?? d.fault;
  if (fault) return fault;
  let spans = { i: i.spans, u: u.spans, d: d.spans };
  // Drasi's only mark on a bootstrap row that survives a restart of ours, and reaches every replica.
  if (options.skipBootstrap && sourceTimeMs === "0") {
    spans = { i: [], u: [], d: [] };
  } else if (u.nullBeforeAt !== undefined && !options.allowNullBefore) {
    const place = `${arrayNames.u}[${u.nullBeforeAt}].before`;
    if (!options.nullBeforeAsInsert) {
      return refusal("null_before", `${place} is null, as it is when an aggregate gains a group.`);
    }
    spans.u = moveNewGroups(u.spans, spans.i);
  }
  const changes = { i: new Changes(body, spans.i), u: new Changes(body, spans.u), d: new Changes(body, spans.d) };
  return { kind, queryId, sequence, sourceTimeMs, trace, changes, content: body.subarray(data.start, data.end) };
}

/** Appends the updates that have no `before` to the inserts, and gives the rest. Both keep their order. */
function moveNewGroups(updates: readonly number[], inserts: number[]): number[] {
  const kept: number[] = [];
  for (let at = 0; at < updates.length; at += 4) {
    (updates[at] === updates[at + 1] ? inserts : kept).push(...updates.slice(at, at + 4));
  }
  return kept;
}

// A sidecar with tracing off sends a trace ID of zeros, which names no trace.
const traceparentForm = /^[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$/;
const tracestateForm = /^[ -~]{1,512}$/;

function traceOf({ traceparent, tracestate = "" }: EnvelopeOutline): TraceContext | undefined {
  if (!traceparent || !traceparentForm.test(traceparent)) return undefined;
  return { traceparent, tracestate: tracestateForm.test(tracestate) ? tracestate : undefined };
}

/** Puts a packed event's JSON, untouched, in a CloudEvent like the one that Drasi's sidecar makes. */
export function wrapPackedEvent(event: { id: string; queryId: string; json: string }): string {
  const attributes = JSON.stringify({
    specversion: "1.0",
    id: event.id,
    source: "drasi",
    type: "com.dapr.event.sent",
    datacontenttype: "application/json",
    topic: resultsTopic(event.queryId),
    pubsubname: "drasi-pubsub",
  });
  return `${attributes.slice(0, -1)},"data":${event.json}}`;
}
