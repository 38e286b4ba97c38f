// Writes a sample of what an attached router stores. No test runs this, and a released sample is never remade:
//   node --conditions=drasi-source --import tsx tests/stored-formats/make-attach-sample.ts FILE
import { writeFileSync } from "node:fs";
import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld } from "@drasi-agent-router/runtime/testing";
import { added, mockDrasiServer } from "../support/drasi-server.ts";
import { eventually } from "../support/eventually.ts";
import { Scope } from "../support/scope.ts";
import { queries, routerId, subscriber } from "./scene.ts";

const [scope, world] = [new Scope(), memoryWorld()];
const server = await mockDrasiServer(scope);
const router = createRouter({ routerId, backend: world.backend(), queries, drasiServer: server.url });
await router.start();
const rule = { query_id: "parcels", subscriber, operations: ["i"], subscription_incarnation: "1" };
await router.callTool("subscribe", rule);
await server.send(7, added('{"id":7}'), "parcels");
await eventually(() => world.messages(agentInboxTopic(routerId, subscriber)).length === 1);
await router.stop();

const documents = {};
for (const key of world.state.keys()) documents[key] = (await world.state.get(key)).value;
writeFileSync(process.argv[2], `${JSON.stringify({ savedAt: Date.now(), documents }, null, 2)}\n`);
await scope.close();
process.exit();
