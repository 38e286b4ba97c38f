// Writes a sample of what the MCP reaction stores for a webhook. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-webhook-sample.ts FILE
import { writeFileSync } from "node:fs";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { connectEvents, Endpoint } from "../support/mcp-events.ts";
import { Scope } from "../support/scope.ts";

const [scope, world, token] = [new Scope(), memoryWorld(), "sample-0123456789abcdef"];
const endpoint = await Endpoint.start(scope);
const gateway = { port: 0, auth: { tokens: { sample: token } }, webhookTrustedOrigins: [endpoint.origin] };
const reaction = createMcpReaction({ backend: world.backend(), queries: { parcels: {} }, gateway });
await reaction.start();
const { follow } = await connectEvents(scope, { url: reaction.url, token, endpoint });
await follow({ name: "parcels", delivery: "webhook", arguments: { where: "after.id > 1" } });
await reaction.stop();

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], `${JSON.stringify({ savedAt: Date.now(), documents }, null, 2)}\n`);
await scope.close();
