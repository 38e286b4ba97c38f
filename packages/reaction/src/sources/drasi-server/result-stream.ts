import { type Clock, CodedError } from "@drasi-agent-router/runtime";
import { createParser } from "eventsource-parser";
import { intakeLimits } from "../../intake/refusal.ts";

/** Drasi Server sends a heartbeat every 15 seconds, so this is three missed. */
export const silenceMsMax = 45_000;
/** Room for a line's `data: ` and its end. */
const framingBytes = 16;
/** A `Date` header has whole seconds, and a server may keep one for a second more. */
const dateLagMsMax = 2_000;

class NoStream extends CodedError<"refused"> {}

export interface StreamReader {
  /**
   * `data` is missing for an event that was too long to hold. Nothing more is read until this resolves, and that wait
   * does not count as silence.
   */
  take(data: Buffer | undefined, signal: AbortSignal): Promise<void>;
}

export interface StreamOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  /** It is given the time at which the stream was asked for, by the server's clock. */
  onOpen(attachedAtMs: number): StreamReader;
}

/** Reads one SSE connection for as long as it lasts, and resolves with a sentence that says why it ended. */
export async function readResultStream(url: string, options: StreamOptions): Promise<string> {
  const { clock, signal } = options;
  const connection = new AbortController();
  const hangUp = (): void => connection.abort();
  const unlessSilent = <T>(wait: Promise<T>): Promise<T> => wait.finally(clock.setTimer(silenceMsMax, hangUp));
  signal.addEventListener("abort", hangUp);
  try {
    const [headers, askedAtMs] = [{ accept: "text/event-stream" }, clock.now()];
    const response = await unlessSilent(fetch(url, { headers, signal: connection.signal, redirect: "manual" }));
    const body = streamOf(response).getReader();
    signal.throwIfAborted();
    const reader = options.onOpen(byServerClock(askedAtMs, clock.now(), response.headers.get("date")));
    for await (const data of eventsOf(() => unlessSilent(body.read()))) {
      await reader.take(data, signal);
      if (signal.aborted) break;
    }
    return "Drasi Server ended the stream.";
  } catch (error) {
    if (error instanceof NoStream) return error.message;
    return connection.signal.aborted
      ? `Drasi Server sent nothing for ${silenceMsMax / 1000} seconds.`
      : "Drasi Server could not be reached, or hung up.";
  } finally {
    signal.removeEventListener("abort", hangUp);
    hangUp();
  }
}

/** Our own time, unless the answer's `Date` shows that the clocks differ. Then it is the earliest that the header allows. */
function byServerClock(askedAtMs: number, answeredAtMs: number, date: string | null): number {
  const dateMs = Date.parse(date ?? "");
  const differ = dateMs > answeredAtMs || dateMs + dateLagMsMax < askedAtMs;
  return differ ? dateMs - (answeredAtMs - askedAtMs) : askedAtMs;
}

function streamOf({ status, headers, body }: Response): ReadableStream<Uint8Array> {
  if (status !== 200) {
    const hint = status === 404 ? " A query's file must be named by its ID there." : "";
    throw new NoStream("refused", `Drasi Server answered HTTP ${status}.${hint}`);
  }
  if (body && /^text\/event-stream\b/i.test(headers.get("content-type") ?? "")) return body;
  throw new NoStream("refused", "The answer is not an event stream. Is that URL a Drasi Server's?");
}

type ReadChunk = () => Promise<{ value?: Uint8Array | undefined }>;

/** An event past the limit is read to its end and not kept. To hang up would bring it again in the next replay. */
async function* eventsOf(read: ReadChunk): AsyncGenerator<Buffer | undefined> {
  const events: (Buffer | undefined)[] = [];
  let isDiscarding = false;
  const parser = createParser({
    maxBufferSize: intakeLimits.eventBytesMax + framingBytes,
    onEvent({ data }) {
      if (data !== "") events.push(Buffer.from(data, "latin1"));
    },
    onError({ type }) {
      if (type !== "max-buffer-size-exceeded") return;
      events.push(undefined);
      isDiscarding = true;
    },
  });
  let lastCharacter = "";
  for await (const text of textOf(read)) {
    if (isDiscarding) {
      const blankLine = `${lastCharacter}${text}`.indexOf("\n\n");
      if (blankLine >= 0) {
        isDiscarding = false;
        parser.reset();
        parser.feed(text.slice(blankLine + 1));
      }
    } else {
      parser.feed(text);
    }
    lastCharacter = text.at(-1) ?? lastCharacter;
    yield* events.splice(0);
  }
}

/**
 * Gives one character for each byte, so that the limit counts bytes and bad UTF-8 is refused later rather than replaced.
 * Each line ends in a line feed: the parser would hold back one that ends in a carriage return until more came.
 */
async function* textOf(read: ReadChunk): AsyncGenerator<string> {
  let endedInReturn = false;
  for (let chunk = await read(); chunk.value; chunk = await read()) {
    const text = Buffer.from(chunk.value).toString("latin1");
    yield (endedInReturn && text.startsWith("\n") ? text.slice(1) : text).replace(/\r\n?/g, "\n");
    endedInReturn = text.endsWith("\r");
  }
}
