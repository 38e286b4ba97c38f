import type { Clock } from "@drasi-agent-router/runtime";
import { ReadError } from "./read-error.ts";
import { tooLarge } from "./row-source.ts";

/** Rejects with a `ReadError` in which `who` names the server. */
export async function fetchBody(who: string, url: string, bytesMax: number, signal: AbortSignal): Promise<Buffer> {
  try {
    const response = await fetch(url, { signal, redirect: "manual" });
    if (response.status !== 200) throw unavailable(`${who} answered HTTP ${response.status}`);
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const chunk of response.body ?? []) {
      if ((bytes += chunk.length) > bytesMax) throw tooLarge(bytesMax);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    if (error instanceof ReadError) throw error;
    throw unavailable(`${who} ${signal.aborted ? "did not answer in time" : "could not be reached, or hung up"}`);
  }
}

export async function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const cancel = clock.setTimer(timeoutMs, () => deadline.abort());
  try {
    return await work(deadline.signal);
  } finally {
    cancel();
    // Lets go of a body that was left unread.
    deadline.abort();
  }
}

export function unavailable(cause: string): ReadError {
  return new ReadError("unavailable", `Could not read the rows: ${cause}.`);
}
