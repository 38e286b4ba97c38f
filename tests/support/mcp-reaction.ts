import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { z } from "zod";
import { spawnCommand } from "./child.ts";
import { deployed } from "./deployed.ts";
import { freePort } from "./scope.ts";
import { startSidecar } from "./sidecar.ts";

export function queryFolder(scope, files) {
  const folder = scope.directory();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

/** The `mcp-reaction` command, once it is ready. */
export async function launchReaction(scope, args, env = {}) {
  const child = spawnCommand(scope, {
    args: ["mcp-reaction", ...args],
    env: { port: "0", ...env },
  });
  const { url, eventsUrl } = JSON.parse(await child.waitForLine("The MCP reaction is ready."));
  return { child, url, eventsUrl };
}

/** The command beside its sidecar. Without a `store` it has only the variables that Drasi gives, and those in `env`. */
export async function startReaction(scope, { broker, store, queries, env = {} }) {
  const appPort = await freePort();
  const components = [broker.pubsub("inbound", { concurrency: "1" }), ...(store ? [store.stateStore("state")] : [])];
  const resiliencyResource = deployed("dapr/mcp-resiliency.yaml", { "drasi-pubsub-live": "inbound" });
  const sidecar = await startSidecar(scope, {
    appId: "live-reaction",
    namespace: "drasi-system",
    appPort,
    components,
    resiliencyResource,
  });
  const variables = {
    PubsubName: "inbound",
    QueryConfigPath: queryFolder(scope, queries),
    DAPR_HTTP_PORT: `${sidecar.httpPort}`,
    ...(store ? { ROWS_FROM: "events", StateStoreName: "state" } : {}),
    ...env,
  };
  const launch = () => launchReaction(scope, ["--events-port", `${appPort}`], variables);
  const reaction = await launch();
  await sidecar.ready();
  return { ...reaction, launch };
}

/** The official v1 client. `heard` holds each notification's params, whole. */
export async function connectV1(scope, url, Transport = StreamableHTTPClientTransport) {
  const client = new Client({ name: "test", version: "1" });
  const heard = [];
  const updated = z.object({ method: z.literal("notifications/resources/updated"), params: z.looseObject({}) });
  client.setNotificationHandler(updated, ({ params }) => void heard.push(params));
  await client.connect(new Transport(new URL(url)));
  scope.defer(() => client.close());
  const read = async (queryId) => (await client.readResource({ uri: `drasi://query/${queryId}` })).contents[0].text;
  return { client, heard, read };
}
