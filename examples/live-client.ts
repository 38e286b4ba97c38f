import { createLiveClient } from "drasi-agent-router/mcp-client";

const client = createLiveClient({
  url: process.env.MCP_URL ?? "http://127.0.0.1:3000",
  queries: { "late-parcels": { key: "parcelId" } },
  onAdded: (queryId, row) => console.log("added", queryId, row),
  onUpdated: (queryId, change) => console.log("updated", queryId, change),
  onDeleted: (queryId, row) => console.log("deleted", queryId, row),
  onGap: (queryId, reason) => console.log("catching up", queryId, reason),
});
process.once("SIGINT", () => void client.close());
await client.start();
await client.subscribe("late-parcels");
console.log("Late now:", await client.read("late-parcels"));
