import { Child } from "./child.ts";
import { serverProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";
import type { Store } from "./sidecar.ts";

export async function startMongodb(scope: Scope): Promise<Store> {
  const program = await serverProgram("mongod", "mongodb");
  const port = await freePort();
  const args = ["--bind_ip", "127.0.0.1", "--port", `${port}`, "--nounixsocket", "--dbpath", scope.directory()];
  await new Child(scope, program, { args }).waitForLine(/waiting for connections/i);
  const host = `127.0.0.1:${port}`;
  return { stateStore: (name, metadata) => ({ name, type: "state.mongodb", metadata: { host, ...metadata } }) };
}
