import { type Clock, CodedError } from "@drasi-agent-router/runtime";
import { createParser } from "eventsource-parser";
import { intakeLimits } from "../../intake/refusal.ts";

/** Drasi Server sends a heartbeat every 15 seconds, so this is three missed. */
export const silenceMsMax = 45_000;
/** Room for a line's `data: ` and its end. */
const framingBytes = 16;

export class StreamError extends CodedError<"refused" | "silent" | "broken" | "too_large"> {}

export interface StreamOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  onOpen(): void;
  /** Nothing more is read until it resolves, and that wait does not count as silence. */
  onData(data: Buffer): Promise<unknown>;
}

/** Reads one SSE connection for as long as it lasts, and resolves with why it ended. */
export async function readResultStream(url: string, options: StreamOptions): Promise<StreamError> {
  const { clock, signal } = options;
  const connection = new AbortController();
  const hangUp = (): void => connection.abort();
  const unlessSilent = <T>(wait: Promise<T>): Promise<T> => wait.finally(clock.setTimer(silenceMsMax, hangUp));
  signal.addEventListener("abort", hangUp);
  try {
    const headers = { accept: "text/event-stream" };
    const response = await unlessSilent(fetch(url, { headers, signal: connection.signal, redirect: "manual" }));
    const reader = streamOf(response).getReader();
    options.onOpen();
    await relay(() => unlessSilent(reader.read()), options);
    return new StreamError("broken", "Drasi Server ended the stream.");
  } catch (error) {
    if (error instanceof StreamError) return error;
    return connection.signal.aborted
      ? new StreamError("silent", `Drasi Server sent nothing for ${silenceMsMax / 1000} seconds.`)
      : new StreamError("broken", "Drasi Server could not be reached, or hung up.");
  } finally {
    signal.removeEventListener("abort", hangUp);
    hangUp();
  }
}

function streamOf({ status, headers, body }: Response): ReadableStream<Uint8Array> {
  if (status !== 200) {
    const hint = status === 404 ? " A query's file must be named by its ID there." : "";
    throw new StreamError("refused", `Drasi Server answered HTTP ${status}.${hint}`);
  }
  if (body && /^text\/event-stream\b/i.test(headers.get("content-type") ?? "")) return body;
  throw new StreamError("refused", "The answer is not an event stream. Is that URL a Drasi Server's?");
}

async function relay(read: () => Promise<{ value?: Uint8Array | undefined }>, options: StreamOptions): Promise<void> {
  const events: string[] = [];
  let isTooLarge = false;
  const parser = createParser({
    maxBufferSize: intakeLimits.eventBytesMax + framingBytes,
    onEvent({ data }) {
      if (data !== "") events.push(data);
    },
    onError: ({ type }) => (isTooLarge ||= type === "max-buffer-size-exceeded"),
  });
  let endedInReturn = false;
  for (let chunk = await read(); chunk.value; chunk = await read()) {
    // One character for each byte: the limit then counts bytes, and bad UTF-8 is refused later rather than replaced.
    const text = Buffer.from(chunk.value).toString("latin1");
    const fresh = endedInReturn && text.startsWith("\n") ? text.slice(1) : text;
    // The parser would hold back a line that ends in a carriage return, until it has seen the end of the next.
    endedInReturn = text.endsWith("\r");
    parser.feed(endedInReturn ? `${fresh}\n` : fresh);
    for (const data of events.splice(0)) {
      await options.onData(Buffer.from(data, "latin1"));
      if (options.signal.aborted) return;
    }
    if (isTooLarge) throw new StreamError("too_large", "A result was too long to read past.");
  }
}
