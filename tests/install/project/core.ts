// Each expected error shows that a subpath's types are real, and not `any`.
import { createAgent, type Wake } from "drasi-agent-router/consumer";
import { AgentDelivery, parse } from "drasi-agent-router/contracts";
import { createLiveClient } from "drasi-agent-router/mcp-client";
import { createRouter } from "drasi-agent-router/router";
import { type Backend, memory } from "drasi-agent-router/runtime";
import { startTestRouter } from "drasi-agent-router/testing";
import { z } from "zod";

const backend: Backend = memory();
const agent = createAgent({
  routerId: "local/router",
  subscriber: { namespace: "local", app_id: "depot", agent_name: "Dispatcher" },
  backend,
  onWake: (wake: Wake) => console.log(wake.instructions),
});
await agent.subscribe("parcels", {
  schema: z.object({ depot: z.string() }),
  onWake({ changes }) {
    console.log(changes[0]?.after?.depot.toUpperCase());
    // @ts-expect-error The schema has no such column.
    console.log(changes[0]?.after?.van);
  },
});

// @ts-expect-error A delivery has no such field.
console.log(parse(AgentDelivery, {}).topic);
// @ts-expect-error A backend has no such field.
console.log(memory().topic);
// @ts-expect-error The router ID is missing.
createRouter({ backend, queries: {} });
// @ts-expect-error A number is no URL.
createLiveClient({ url: 1 });
// @ts-expect-error A number is no query ID.
await startTestRouter({ queries: [1] });
