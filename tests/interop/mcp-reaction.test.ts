import { beforeAll, expect, test } from "vitest";
import { packedEvent, startDrasi } from "../support/cluster.ts";
import { Child, eventually, startRedis, suiteScope, testScope } from "../support/index.ts";
import { connectV1, startReaction } from "../support/mcp-reaction.ts";
import { pythonPath } from "../support/python.ts";

const scope = suiteScope();
const row = { depot: "King's Lynn", note: "side door\nC:\\data", weightKg: null };
const queryIds = ["modern", "legacy", "sse", "langchain"];
let drasi, url;

beforeAll(async () => {
  const broker = await startRedis(scope);
  const queries = Object.fromEntries(queryIds.map((id) => [id, ""]));
  [drasi, { url }] = await Promise.all([
    startDrasi(scope, broker),
    startReaction(scope, { broker, store: broker, queries }),
    pythonPath("mcp"),
    pythonPath("langchainDrasi"),
  ]);
  const { read } = await connectV1(scope, url);
  for (const queryId of queryIds) {
    for (const [sequence, kind] of ["bootstrapStarted", "bootstrapCompleted"].entries()) {
      await drasi.publish(
        JSON.stringify({ kind: "control", queryId, sequence, sourceTimeMs: 1, controlSignal: { kind } }),
      );
    }
    await eventually(() => read(queryId));
  }
});

/** Publishes a row once the script has subscribed, and gives the JSON that the script then prints. */
async function outcomeOf(environment, source, queryId) {
  const child = new Child(testScope(), await pythonPath(environment), { args: ["-u", "-c", source, url, queryId] });
  await child.waitForLine(/^subscribed$/);
  await drasi.publish(packedEvent(2, [row], queryId));
  const outcome = JSON.parse(await child.waitForLine(/^\{/));
  expect(await child.exited, child.output).toEqual({ code: 0, signal: null });
  return outcome;
}

const withMcp = `
import asyncio, json, sys
from mcp import Client
from mcp.client.sse import sse_client

url, way = sys.argv[1:]
uri = "drasi://query/" + way

async def main():
    heard = asyncio.Queue()

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/resources/updated":
            heard.put_nowait(str(message.params.uri))

    server = sse_client(url) if way == "sse" else url
    async with Client(server, mode="auto" if way == "modern" else "legacy", message_handler=on_message) as client:
        if way == "modern":
            async with client.listen(resource_subscriptions=[uri]) as events:
                print("subscribed")
                updated = str((await anext(aiter(events))).uri)
        else:
            await client.subscribe_resource(uri)
            print("subscribed")
            updated = await heard.get()
        rows = json.loads((await client.read_resource(uri)).contents[0].text)
        print(json.dumps({"updated": updated, "rows": rows}))

asyncio.run(main())
`;

test.each(["modern", "legacy", "sse"])("Python's mcp hears of a change and reads it (%s)", async (way) => {
  expect(await outcomeOf("mcp", withMcp, way)).toEqual({ updated: `drasi://query/${way}`, rows: [row] });
});

const withLangchainDrasi = `
import asyncio, json, sys
from langchain_drasi import BaseDrasiNotificationHandler, MCPConnectionConfig, QueryNotFoundError, create_drasi_tool

url, query = sys.argv[1:]

async def main():
    heard = asyncio.Queue()

    class Handler(BaseDrasiNotificationHandler):
        def on_result_added(self, name, data):
            heard.put_nowait([name, data])

    tool = create_drasi_tool(MCPConnectionConfig(server_url=url), [Handler()])
    outcome = {"names": [each["name"] for each in await tool.discover_queries()]}
    await tool.subscribe(query)
    print("subscribed")
    outcome["added"] = await heard.get()
    outcome["rows"] = (await tool.read_query(query))["content"]
    try:
        await tool.read_query("nothing")
    except QueryNotFoundError:
        outcome["unknown"] = "not found"
    print(json.dumps(outcome))
    await tool._client.disconnect()

asyncio.run(main())
`;

test("langchain-drasi discovers, hears a change with its row, and reads", async () => {
  expect(await outcomeOf("langchainDrasi", withLangchainDrasi, "langchain")).toEqual({
    names: queryIds.toSorted(),
    added: ["langchain", row],
    rows: [row],
    unknown: "not found",
  });
});
