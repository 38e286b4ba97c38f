import { setImmediate } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { LiveClientError } from "../client-error.ts";
import type { Settings } from "../options.ts";

export interface StreamListener {
  onEvent(data: string): void;
  /** Rejects if the server is gone. */
  ping(): Promise<unknown>;
  /** May be called again after the first. */
  onEnd(error: unknown): void;
}

/** A burst is handed over in slices, so that handlers that keep up are not overrun before they have had a turn. */
const eventsPerTurn = 32;

/** Reads server-sent events as text, since the SDK's reader rounds numbers and hides heartbeats. */
export async function readEvents(
  body: AsyncIterable<Uint8Array>,
  { settings, listener, signal }: { settings: Settings; listener: StreamListener; signal: AbortSignal },
): Promise<void> {
  const watch = watchSilence(settings, listener, signal);
  const events: string[] = [];
  const parser = createParser({
    maxBufferSize: settings.limits.notificationCharactersMax,
    onComment: watch.heartbeat,
    onEvent({ event = "message", data }) {
      if (event === "message" && data) events.push(data);
    },
    onError({ type }) {
      if (type === "max-buffer-size-exceeded")
        throw new LiveClientError("bad_message", "A notification was longer than notificationCharactersMax.");
    },
  });
  const decoder = new TextDecoder();
  try {
    for await (const chunk of body) {
      watch.heard();
      parser.feed(decoder.decode(chunk, { stream: true }));
      for (const [index, data] of events.splice(0).entries()) {
        if (index % eventsPerTurn === 0) await setImmediate();
        if (signal.aborted) return;
        listener.onEvent(data);
      }
    }
    listener.onEnd(new LiveClientError("unreachable", "The server ended the stream."));
  } catch (error) {
    listener.onEnd(error);
  }
}

/** Silence ends a stream that has had regular heartbeats. Any other may just be idle, so the server is pinged. */
function watchSilence(
  { clock, limits }: Settings,
  listener: StreamListener,
  signal: AbortSignal,
): { heard: () => void; heartbeat: () => void } {
  let heardMs = clock.now();
  let beatMs: number | undefined;
  let intervalMs = 0;
  const check = (): void => {
    if (signal.aborted) return;
    const leftMs = heardMs + Math.max(limits.silenceMs, 2 * intervalMs) - clock.now();
    if (leftMs > 0) cancel = clock.setTimer(leftMs, check);
    else if (intervalMs > 0) listener.onEnd(new LiveClientError("timeout", "The stream's heartbeats stopped."));
    else {
      heardMs = clock.now();
      listener.ping().then(check, (error) => listener.onEnd(error));
    }
  };
  let cancel = clock.setTimer(limits.silenceMs, check);
  signal.addEventListener("abort", () => cancel());
  return {
    heard: () => void (heardMs = clock.now()),
    heartbeat() {
      intervalMs = clock.now() - (beatMs ?? clock.now()) || intervalMs;
      beatMs = clock.now();
    },
  };
}
