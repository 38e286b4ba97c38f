import { ReadError } from "@drasi-agent-router/reaction";
import { describe, expect, test } from "vitest";
import { eventually, testScope } from "../support/index.ts";
import { changeKey, clientKinds, connectOfficial, gist, startGateway, uriOf } from "../support/mcp-gateway.ts";

const standard = "notifications/resources/updated";
const uri = "drasi://query/parcels";

describe.each(clientKinds)("the official client, %s", (kind) => {
  async function start(settings = {}) {
    const scope = testScope();
    const rig = await startGateway(scope, settings);
    return { rig, ...(await connectOfficial(scope, { kind, url: rig.url })) };
  }

  test("lists and reads, and a failed read is an error", async () => {
    const { rig, client, subscribe } = await start();
    rig.define("late", { title: "Late parcels", description: "Past their day." });
    const mimeType = "application/json";
    expect(client.getServerCapabilities()).toEqual({
      resources: { subscribe: true, listChanged: true },
      tools: {},
      ...(kind === "v2 2026-07-28" && { extensions: { "io.modelcontextprotocol/events": {} } }),
    });
    expect((await client.listResources()).resources).toEqual([
      { uri, name: "parcels", title: "parcels", mimeType },
      { uri: "drasi://query/late", name: "late", title: "Late parcels", description: "Past their day.", mimeType },
    ]);
    expect(await client.readResource({ uri })).toMatchObject({
      contents: [{ uri, mimeType, text: '[{"id":9007199254740993,"note":"a private row"}]' }],
      _meta: { "drasi-agent-router/read": { sequence: "7" } },
    });
    await expect(client.readResource({ uri: uriOf("none") })).rejects.toThrow("Query not found");
    await expect(subscribe("none")).rejects.toThrow("Query not found");
    rig.read = () => Promise.reject(new ReadError("incomplete", "Not all rows are known."));
    await expect(client.readResource({ uri })).rejects.toThrow("Not all rows are known.");
    rig.read = () => Promise.reject(new Error("a private row"));
    await expect(client.readResource({ uri })).rejects.toThrow("The query could not be read.");
    expect(JSON.stringify(rig.log.lines)).not.toContain("private");
  });

  test.each(["sse", "always", "never"])("hears each change, with twins set to %s", async (twins) => {
    const { rig, heard, subscribe } = await start({ twins });
    await subscribe("parcels");
    await rig.emit("parcels", ['{"id":1}', { operation: "updated", data: '{"before":{},"after":{}}' }]);
    await rig.emit("parcels", [{ operation: "deleted", data: '"gone"' }], true);
    rig.listener.onGap("parcels");
    await eventually(() => heard.map(gist).includes("gap"));
    const { stream } = heard[0]!.params._meta[changeKey];
    const hasTwins = twins === "always" || kind.endsWith(twins);
    const stamp = kind.endsWith("28") ? { "io.modelcontextprotocol/subscriptionId": "listen:0" } : {};
    const change = (operation: string, data: unknown, meta: object) => {
      const params = { uri, operation, data, _meta: { [changeKey]: { stream, ...meta }, ...stamp } };
      return [standard, ...(hasTwins ? [`notifications/parcels/${operation}`] : [])].map((method) => ({
        method,
        params,
      }));
    };
    const gap = { stream: expect.not.stringMatching(stream), gap: true };
    expect(heard).toEqual([
      ...change("added", { id: 1 }, { index: 0, sequence: "8" }),
      ...change("updated", { before: {}, after: {} }, { index: 1, sequence: "8", last: true }),
      ...change("deleted", "gone", { index: 2, sequence: "9", templated: true, last: true }),
      { method: standard, params: { uri, _meta: { [changeKey]: gap, ...stamp } } },
    ]);
  });

  test("hears no more after unsubscribing, and hears of a new query", async () => {
    const { rig, heard, subscribe } = await start({ twins: "never" });
    rig.queries.set("other", { id: "other", title: "other", description: undefined, allow: undefined });
    const unsubscribe = await subscribe("parcels");
    await subscribe("other");
    await unsubscribe();
    await rig.emit("parcels", ["1"]);
    await rig.emit("other", ["2"]);
    rig.define("new");
    await expect.poll(() => heard.map(gist)).toEqual([2, "list_changed"]);
  });

  test("survives an event of 10,000 rows with no gap", async () => {
    const { rig, heard, subscribe } = await start();
    await subscribe("parcels");
    await rig.emit(
      "parcels",
      Array.from({ length: 10_000 }, (_, id) => JSON.stringify({ id, note: "x".repeat(1000) })),
    );
    await eventually(() => heard.at(-1)?.params._meta[changeKey].last);
    const metas = heard.filter(({ method }) => method === standard).map(({ params }) => params._meta[changeKey]);
    expect(metas.map(({ index }) => index)).toEqual([...Array(10_000).keys()]);
    expect(metas.filter(({ last }) => last)).toHaveLength(1);
    expect(rig.gateway.counters).toMatchObject({ notifications: 10_000, gaps: 0 });
  });

  test("is still delivered to after six idle minutes", async () => {
    const { rig, heard, subscribe } = await start({ twins: "never", sessionIdleMs: 60_000 });
    await subscribe("parcels");
    await eventually(() => rig.gateway.counters.streams === 1);
    await rig.clock.advance(6 * 60_000);
    await rig.emit("parcels", ["1"]);
    await expect.poll(() => heard.map(gist)).toEqual([1]);
  });
});
