import { expect, test, vi } from "vitest";

const others = [
  "@modelcontextprotocol/server",
  "fastify",
  "libsql",
  "handlebars",
  "ai",
  "@langchain/core/tools",
  "@openai/agents",
  "@mastra/core/tools",
  "@dapr/dapr",
];

test("the client's exports change only on purpose, and load no server, SQLite or framework", async () => {
  const loaded = [];
  for (const name of others) vi.doMock(name, () => (loaded.push(name), {}));
  const api = await import("./index.ts");
  expect(loaded).toEqual([]);
  expect(Object.keys(api).sort()).toEqual(["LiveClientError", "createLiveClient", "markAsData"]);
  expect(
    Object.keys(api.createLiveClient({ url: "http://127.0.0.1/" }))
      .sort()
      .join(" "),
  ).toBe("buffer cached close discover inject read start status subscribe tools unsubscribe");
});
