/** The router may take a minute to answer, and a stop does not wait for that. */
export async function unlessStopped<Result>(work: Promise<Result>, stopping: AbortSignal): Promise<Result | undefined> {
  let stop = (): void => {};
  const stopped = new Promise<undefined>((resolve) => (stop = () => resolve(undefined)));
  stopping.addEventListener("abort", stop);
  if (stopping.aborted) stop();
  return Promise.race([work, stopped]).finally(() => stopping.removeEventListener("abort", stop));
}
