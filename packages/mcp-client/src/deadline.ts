import type { Clock } from "@drasi-agent-router/runtime";

/** Rejects with `late()` when the time is up, whether or not the work heeds its signal. */
export async function within<T>(
  { clock, timeoutMs, late }: { readonly clock: Clock; readonly timeoutMs: number; readonly late: () => Error },
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  let cancel = (): void => {};
  try {
    return await new Promise<T>((resolve, reject) => {
      cancel = clock.setTimer(timeoutMs, () => {
        const error = late();
        reject(error);
        controller.abort(error);
      });
      Promise.resolve(work(controller.signal)).then(resolve, reject);
    });
  } finally {
    cancel();
  }
}
