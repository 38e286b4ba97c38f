/** Wraps a read so that each caller gets one that began after its call, and callers share it where they can. */
export function freshReads<Value>(read: () => Promise<Value>): () => Promise<Value> {
  let running: Promise<unknown> | undefined;
  let next: Promise<Value> | undefined;
  const begin = (): Promise<Value> => {
    next = undefined;
    const result = read();
    const done = (): void => {
      running = undefined;
    };
    running = result.then(done, done);
    return result;
  };
  return () => next ?? (running ? (next = running.then(begin)) : begin());
}
