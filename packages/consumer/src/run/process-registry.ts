import type { Backend } from "@drasi-agent-router/runtime";

/** On the global object, so that a second copy of this package, or a module that was reloaded, shares it. */
const startedKey = Symbol.for("drasi-agent-router.started-agents");
const started = ((globalThis as Record<symbol, unknown>)[startedKey] ??= new Map()) as Map<string, number>;

/** Notes that an agent runs in this process, until `leave`. `isSecond` says that it does so already. */
export function enterProcess(name: string): { readonly isSecond: boolean; readonly leave: () => void } {
  const count = started.get(name) ?? 0;
  started.set(name, count + 1);
  const leave = (): void => {
    const left = (started.get(name) ?? 1) - 1;
    if (left > 0) started.set(name, left);
    else started.delete(name);
  };
  return { isSecond: count > 0, leave };
}

/** The agents of a process share a backend, and a crash. So one at a time may run a wake that keeps meeting crashes. */
const isolating = new WeakMap<Backend, object>();

export function takeIsolation(backend: Backend, owner: object): boolean {
  if (!isolating.has(backend)) isolating.set(backend, owner);
  return isolating.get(backend) === owner;
}

export function releaseIsolation(backend: Backend, owner: object): void {
  if (isolating.get(backend) === owner) isolating.delete(backend);
}
