import { setTimeout } from "node:timers/promises";

/** Writes again and again, at most once in `everyMs`. Returns a function that stops it and waits for the last write. */
export function keepWriting(scope, everyMs, write) {
  const stopping = new AbortController();
  const writing = (async () => {
    while (!stopping.signal.aborted) await Promise.all([write(), setTimeout(everyMs)]);
  })();
  const stop = () => (stopping.abort(), writing);
  scope.defer(stop);
  return stop;
}
