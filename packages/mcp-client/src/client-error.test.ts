import { ConfigError } from "@drasi-agent-router/runtime";
import { expect, test, vi } from "vitest";
import { liveRig } from "../../../tests/support/scripted-reaction.ts";
import { createLiveClient } from "./live-client.ts";

test("the server's words for a failed read reach the caller and onError, and no log or model", async () => {
  const onError = vi.fn();
  const { server, client, log, flush } = await liveRig({ onError });
  server.read = () => Promise.reject(new Error("PRIVATE"));
  const failure = { code: "refused", cause: { message: expect.stringContaining("PRIVATE") } };
  await expect(client.read("parcels")).rejects.toMatchObject(failure);
  await client.subscribe("parcels");
  await flush();
  expect(onError.mock.calls).toMatchObject([["parcels", failure]]);
  const result = await client.tools()[1].execute({ query_id: "parcels", offset: 0 });
  expect([result.code, log.lines.length > 0]).toEqual(["refused", true]);
  expect(JSON.stringify([result, log.lines])).not.toContain("PRIVATE");
});

test("a query is unknown by the server's list, whatever the words of its refusal", async () => {
  const { server, client } = await liveRig();
  server.read = () => Promise.reject(new Error("Query not found"));
  await expect(client.read("parcels")).rejects.toMatchObject({ code: "refused" });
  server.read = () => {
    server.queries = [];
    return Promise.reject(new Error("Gone."));
  };
  await expect(client.read("parcels")).rejects.toMatchObject({ code: "unknown_query" });
});

test("a read that is the first to find access gone fails, and each loss is told once", async () => {
  const { server, client, clock, heard } = await liveRig();
  await client.subscribe("parcels");
  for (const losses of [1, 2]) {
    server.queries = [];
    await expect(client.read("parcels")).rejects.toMatchObject({ code: "unknown_query" });
    await clock.advance(300_000);
    expect(heard.filter(([name]) => name === "error")).toHaveLength(losses);
    server.queries = ["parcels"];
    await clock.until(() => client.cached("parcels"));
  }
});

test.each([
  ["read", ["id", "Depot"], ["Depot"]],
  ["notification", "ID", ["ID"]],
  ["read", ["id", "depot"], []],
])("after a %s, the key %j is warned of as %j", async (source, key, warned) => {
  const { server, client, log, flush } = await liveRig({ queries: { parcels: { key } } });
  const row = { id: 1, depot: "PRIVATE" };
  if (source === "read") server.read = async () => ({ rows: [row], sequence: 0 });
  await client.subscribe("parcels");
  for (const each of source === "read" ? [] : [row, row]) server.notify("parcels", "added", each);
  await flush();
  await client.read("parcels");
  expect(log.lines.map(({ fields }) => fields.columns).filter(Boolean)).toEqual(warned);
  expect(JSON.stringify(log.lines)).not.toContain("PRIVATE");
});

test("a bad option throws the errors that the manual names", async () => {
  const { client } = await liveRig();
  expect(() => createLiveClient({ url: "nowhere" })).toThrow(ConfigError);
  expect(() => client.tools({ pageSize: 0 })).toThrow(ConfigError);
  expect(() => client.buffer({ redacted: [] })).toThrow(expect.objectContaining({ name: "PromptError" }));
});
