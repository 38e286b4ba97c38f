import { createAgent } from "@drasi-agent-router/consumer";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { recordingLogger } from "@drasi-agent-router/runtime/testing";
import { createClient } from "@redis/client";
import { beforeAll, expect, test } from "vitest";
import { pythonIntents, pythonKey } from "../support/agents/python-document.ts";
import { Child, freePort, startRedis, startSidecar, suiteScope, testScope } from "../support/index.ts";
import { serverProgram } from "../support/programs.ts";
import { pythonPath } from "../support/python.ts";
import { routerId, subscriber } from "../support/rig.ts";
import { startSidecarProxy } from "../support/sidecar-proxy.ts";

const scope = suiteScope();
let sidecar, withJson;

beforeAll(async () => {
  // No build of RedisJSON is to be had. Under this name SRANDMEMBER answers as JSON.GET does, for a set of one
  // document: that document, nil for a missing key, and WRONGTYPE for a hash. HGETALL and GET fail on it likewise.
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--dir", scope.directory()];
  args.push("--rename-command", "SRANDMEMBER", "JSON.GET");
  await new Child(scope, await serverProgram("redis-server"), { args }).waitForLine("Ready to accept connections");
  withJson = await createClient({ socket: { host: "127.0.0.1", port } }).connect();
  scope.defer(() => withJson.destroy());
  const plain = await startRedis(scope);
  const components = [plain.stateStore("plain"), plain.stateStore("json", { redisHost: `127.0.0.1:${port}` })];
  sidecar = await startSidecar(scope, { appId: "depot", components });
});

/** Starts an agent, and gives the queries to which it then thinks that it is subscribed. */
async function takeOver(stateStoreName: string, { daprPort = sidecar.httpPort, ...options } = {}) {
  const backend = dapr({ pubsubName: "unused", stateStoreName, port: 0, daprPort, env: {} });
  const agent = createAgent({ routerId, subscriber, backend, onWake() {}, log: recordingLogger(), ...options });
  try {
    await agent.start();
    return (await agent.listSubscriptions()).map(({ queryId }) => queryId);
  } finally {
    await agent.stop();
    await backend.close();
  }
}

test("on a Redis with JSON an agent starts with no Python document, and takes over one of either type", async () => {
  const key = `depot||${pythonKey}`;
  expect(await takeOver("json")).toEqual([]);
  await withJson.flushAll();
  await withJson.sAdd(key, JSON.stringify({ data: pythonIntents(), version: 1 }));
  expect(await takeOver("json")).toEqual(["parcels"]);
  await withJson.flushAll();
  await withJson.hSet(key, { data: JSON.stringify(pythonIntents()), version: 1 });
  expect(await takeOver("json")).toEqual(["parcels"]);
});

const saveAsPython = `
import sys
from dapr.clients import DaprClient

key, document = sys.argv[1:]
with DaprClient() as client:
    client.save_state("plain", key, document, state_metadata={"contentType": "application/json", "partitionKey": key})
`;

test("what Python's SDK saved under a prefix is read with that key as its partition key", async () => {
  const [own, pythonKeyPrefix] = [testScope(), "dépôt & co:"];
  const key = pythonKeyPrefix + pythonKey;
  const python = new Child(own, await pythonPath("agent"), {
    args: ["-X", "utf8", "-c", saveAsPython, key, JSON.stringify(pythonIntents())],
    env: { DAPR_HTTP_PORT: `${sidecar.httpPort}`, DAPR_GRPC_PORT: `${sidecar.grpcPort}` },
  });
  expect((await python.exited).code, python.output).toBe(0);
  const proxy = await startSidecarProxy(own, sidecar.httpPort);
  const partitionKeys: unknown[] = [];
  proxy.holds = (path) => {
    const { pathname, searchParams } = new URL(path, sidecar.url);
    if (decodeURIComponent(pathname).endsWith(key)) partitionKeys.push(searchParams.get("metadata.partitionKey"));
    return false;
  };
  expect(await takeOver("plain", { daprPort: proxy.port, pythonKeyPrefix })).toEqual(["parcels"]);
  expect(partitionKeys).toEqual([key]);
});
