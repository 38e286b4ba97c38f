import { SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import type { Notice, Notices } from "../feed.ts";
import { byteLengthOf } from "./result-text.ts";

export const uriPrefix = "drasi://query/";
const changeKey = '"drasi-agent-router/change"';
const updated = '"notifications/resources/updated"';

/** What makes one client's bytes differ from another's. */
export interface Shape {
  readonly key: string;
  readonly hasTwins: boolean;
  /** Members for `_meta`, with a leading comma. */
  readonly stamp: string;
}

/** `listenId` is the ID of a `subscriptions/listen` request, which each of its notifications must carry. */
export function shapeOf(hasTwins: boolean, listenId?: string | number): Shape {
  const stamp = listenId === undefined ? "" : `,"${SUBSCRIPTION_ID_META_KEY}":${JSON.stringify(listenId)}`;
  return { key: `${hasTwins}${stamp}`, hasTwins, stamp };
}

/** Whole SSE events, which nothing may come between. */
export interface Frames {
  readonly kind: "changes" | "gap" | "list_changed" | "answer";
  readonly queryId: string | undefined;
  readonly changeCount: number;
  /** What it counts for against a buffer's limit. */
  readonly weight: number;
  bytes(shape: Shape): Buffer;
  /** An answer's bytes, which follow `bytes`. Whoever writes them empties the list, so that they are not kept. */
  readonly pieces?: Buffer[];
  /** Called once `pieces` have been written. */
  readonly onWritten?: () => void;
}

/** Even the shortest takes memory to keep, and this bounds how many a buffer holds. */
const weightMin = 2048;
const envelopeBytes = 300;
/** Clients choose their listen IDs, so there can be as many shapes as clients. */
const shapesKeptMax = 4;

export const weightOf = (notice: Notice): number => notice.data.length + envelopeBytes;

/** The ID comes last, so that the rest of a buffer starts right after it. */
function frame(method: string, params: string, id: string): string {
  return `event: message\ndata: {"jsonrpc":"2.0","method":${method},"params":${params}}\nid: ${id}\n\n`;
}

/** What follows the event with that ID, if it is there. Data holds no newline, so it cannot pass for an ID. */
export function after(bytes: Buffer, eventId: string): Buffer | undefined {
  const mark = Buffer.from(`\nid: ${eventId}\n\n`);
  const at = bytes.indexOf(mark);
  return at < 0 ? undefined : bytes.subarray(at + mark.length);
}

export interface Run extends Omit<Notices, "changes"> {
  readonly notices: readonly Notice[];
  readonly stream: string;
  readonly firstIndex: number;
  readonly endsEvent: boolean;
}

/** Consecutive changes of one packed event. All clients share the object, and those of one shape its bytes. */
export function changeFrames(run: Run): Frames {
  const kept = new Map<string, Buffer>();
  const weight = run.notices.reduce((total, notice) => total + weightOf(notice), 0);
  return {
    kind: "changes",
    queryId: run.queryId,
    changeCount: run.notices.length,
    weight: Math.max(weightMin, weight),
    bytes(shape) {
      let bytes = kept.get(shape.key);
      if (bytes) return bytes;
      bytes = Buffer.from(serialise(run, shape));
      if (kept.size < shapesKeptMax) kept.set(shape.key, bytes);
      return bytes;
    },
  };
}

function serialise(
  { queryId, sequence, isTemplated, notices, stream, firstIndex, endsEvent }: Run,
  shape: Shape,
): string {
  const uri = JSON.stringify(uriPrefix + queryId);
  const shared = `"sequence":"${sequence}"${isTemplated ? ',"templated":true' : ""}`;
  let text = "";
  for (const [at, { operation, data }] of notices.entries()) {
    const index = firstIndex + at;
    const last = endsEvent && at === notices.length - 1 ? ',"last":true' : "";
    const meta = `{${changeKey}:{"stream":"${stream}","index":${index},${shared}${last}}${shape.stamp}}`;
    const params = `{"uri":${uri},"operation":"${operation}","data":${data},"_meta":${meta}}`;
    text += frame(updated, params, `${stream}.${index}`);
    if (!shape.hasTwins) continue;
    // For a query called "resources", an update's twin would be the standard notification again.
    const twin = JSON.stringify(`notifications/${queryId}/${operation}`);
    if (twin !== updated) text += frame(twin, params, `${stream}.${index}t`);
  }
  return text;
}

function single(kind: Frames["kind"], queryId: string | undefined, text: (shape: Shape) => string): Frames {
  return { kind, queryId, changeCount: 0, weight: weightMin, bytes: (shape) => Buffer.from(text(shape)) };
}

export function gapFrame(queryId: string, stream: string, eventId: string): Frames {
  const uri = JSON.stringify(uriPrefix + queryId);
  return single("gap", queryId, ({ stamp }) =>
    frame(updated, `{"uri":${uri},"_meta":{${changeKey}:{"stream":"${stream}","gap":true}${stamp}}}`, eventId),
  );
}

export function listChangedFrame(eventId: string): Frames {
  return single("list_changed", undefined, ({ stamp }) =>
    frame('"notifications/resources/list_changed"', `{"_meta":{${stamp.slice(1)}}}`, eventId),
  );
}

/** A JSON-RPC response, which 2024-11-05 sends down the stream. */
export function answerFrame(json: readonly Buffer[], onWritten: () => void): Frames {
  const opening = single("answer", undefined, () => "event: message\ndata: ");
  const pieces = [...json, Buffer.from("\n\n")];
  return { ...opening, weight: Math.max(weightMin, byteLengthOf(json)), pieces, onWritten };
}
