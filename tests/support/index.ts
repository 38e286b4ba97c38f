import { afterAll, onTestFinished } from "vitest";
import { Scope } from "./scope.ts";

export { Child, repositoryRoot, spawnCommand, spawnSource } from "./child.ts";
export { eventually } from "./eventually.ts";
export { type Redis, startRedis } from "./redis.ts";
export { freePort, Scope } from "./scope.ts";
export { type Broker, type Component, type Sidecar, type Store, startPlacement, startSidecar } from "./sidecar.ts";

/** Call inside a test. The scope closes when the test ends, however it ends. */
export function testScope(): Scope {
  const scope = new Scope();
  onTestFinished(() => scope.close());
  return scope;
}

/** Call at the top of a file or a `describe`. The scope closes after its last test. */
export function suiteScope(): Scope {
  const scope = new Scope();
  afterAll(() => scope.close());
  return scope;
}
