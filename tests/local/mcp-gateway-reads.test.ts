import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import type { Rows } from "../../apps/mcp-reaction/src/feed.ts";
import { eventually, testScope } from "../support/index.ts";
import { clientKinds, connectOfficial, gist, RawClient, startGateway, uriOf } from "../support/mcp-gateway.ts";
import { type Answer, readTransports, startRead } from "../support/mcp-reads.ts";

const MiB = 1024 * 1024;
const row = `{"id":9007199254740993,"kg":25.0,"note":"${'é😀 \\"\\n\\\\'.repeat(5)}${"x".repeat(928)}"}`;
/** Equal rows for equal arguments, but never the same object. 10 MiB is more than a socket's buffers take. */
const rowsOf = (version: number, count = 10_240): Rows => ({
  texts: [`{"version":${version}}`, ...Array(count).fill(row)],
  sequence: "7",
});
const jsonOf = ({ texts }: Rows): string => `[${texts.join()}]`;
const bytesOf = (rows: Rows): number => Buffer.byteLength(JSON.stringify(jsonOf(rows))) - 2;
const resultBytes = bytesOf(rowsOf(1));

async function textOf(answer: Answer): Promise<string> {
  const [json = ""] = /\{.*/.exec((await buffer(answer as never)).toString()) ?? [];
  return JSON.parse(json).result.contents[0].text;
}

describe.each(readTransports)("on %s", (transport) => {
  async function start() {
    const rig = await startGateway(testScope());
    return { rig, read: () => startRead({ url: rig.url, transport }, "parcels") };
  }

  test("100 clients that are slow to read 10 MiB share one copy, which goes when they do", async () => {
    const { rig, read } = await start();
    const rows = rowsOf(1);
    rig.read = async () => rows;
    const before = process.memoryUsage();
    const answers = await Promise.all(Array.from({ length: 99 }, read));
    rig.read = async () => rowsOf(1);
    const last = await read();
    expect(resultBytes).toBeGreaterThan(10 * MiB);
    expect(rig.gateway.readBufferBytes).toBe(resultBytes);
    // The gateway's own count would miss a copy that something else made for each client, which is 1,000 MiB.
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    expect(heapUsed + arrayBuffers - before.heapUsed - before.arrayBuffers).toBeLessThan(256 * MiB);
    expect((await textOf(last)) === jsonOf(rows)).toBe(true);
    for (const answer of answers) for await (const _ of answer) break;
    await eventually(() => rig.gateway.readBufferBytes === 0);
  });

  test("past 64 MiB of different results a read waits, until one is taken or the oldest is cut off", async () => {
    const { rig, read } = await start();
    let [version, reads] = [0, 0];
    rig.read = async () => (reads++, rowsOf(version));
    const stalled: Answer[] = [];
    while (rig.gateway.readBufferBytes < 64 * MiB) stalled.push((version++, await read()));
    expect(stalled).toHaveLength(Math.ceil((64 * MiB) / resultBytes));
    const held = rig.gateway.readBufferBytes;
    async function startWaiting(): Promise<{ answer: Promise<Answer> }> {
      const before = (version++, reads);
      const answer = read();
      await eventually(() => reads > before);
      return { answer };
    }

    const first = await startWaiting();
    await rig.clock.advance(9_999);
    expect(rig.gateway.readBufferBytes).toBe(held);
    // It reads again after its wait, and so gives the rows as they are then.
    version++;
    expect(await textOf(stalled.pop()!)).toContain(`[{"version":${stalled.length + 1}}`);
    const late = await first.answer;
    expect(rig.gateway.readBufferBytes).toBe(held);

    const second = await startWaiting();
    await rig.clock.advance(10_000);
    expect((await textOf(await second.answer)).slice(0, 15)).toContain(`"version":${version}}`);
    expect((await textOf(late)).slice(0, 15)).toContain(`"version":${version - 1}}`);
    await expect(textOf(stalled[0]!)).rejects.toThrow("aborted");
    expect((await textOf(stalled[1]!)).slice(0, 15)).toContain('"version":2}');
    expect(JSON.stringify(rig.log.lines).match(/cut_off/g)).toHaveLength(1);
  });
});

test("with no room, a short result and one that is held already do not wait", async () => {
  const rig = await startGateway(testScope(), { readBufferBytesMax: 1 });
  const read = (rows: Rows) => {
    rig.read = async () => rows;
    return startRead({ url: rig.url, transport: "streamable" }, "parcels");
  };
  await read(rowsOf(1));
  expect(await textOf(await read(rowsOf(2, 60)))).toBe(jsonOf(rowsOf(2, 60)));
  expect(await textOf(await read(rowsOf(1)))).toHaveLength(jsonOf(rowsOf(1)).length);
  expect(rig.gateway.readBufferBytes).toBe(resultBytes);
});

test.each(clientKinds)("the official client, %s, reads a long result whole", async (kind) => {
  const scope = testScope();
  const rig = await startGateway(scope);
  rig.read = async () => rowsOf(1, 300);
  const { client } = await connectOfficial(scope, { kind, url: rig.url });
  expect(await client.readResource({ uri: uriOf("parcels") })).toMatchObject({
    contents: [{ text: jsonOf(rowsOf(1, 300)) }],
    _meta: { "drasi-agent-router/read": { sequence: "7" } },
  });
  await eventually(() => rig.gateway.readBufferBytes === 0);
});

test("each read of a batch gets its own rows", async () => {
  const rig = await startGateway(testScope());
  const results = [rowsOf(1, 100), rowsOf(2, 1), rowsOf(3, 200)];
  const left = [...results];
  rig.read = async () => left.shift()!;
  const client = new RawClient(rig.url);
  await client.initialize("2025-03-26");
  const batch = [1, 2, 3].map((id) => ({
    jsonrpc: "2.0",
    id,
    method: "resources/read",
    params: { uri: uriOf("parcels") },
  }));
  const answers = JSON.parse((await buffer(await client.send("POST", {}, JSON.stringify(batch)))).toString());
  expect(answers.map(({ result }) => result.contents[0].text)).toEqual(results.map(jsonOf));
});

test("on 2024-11-05, a change or a heartbeat during a long answer comes after it", async () => {
  const rig = await startGateway(testScope(), { twins: "never", bufferBytesMax: MiB });
  rig.read = async () => rowsOf(1);
  const stream = await new RawClient(rig.url).open();
  const client = new RawClient(rig.url + (await eventually(() => stream.events[0])).data);
  const post = async (method: string) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: method, method, params: { uri: uriOf("parcels") } });
    expect((await client.send("POST", {}, body)).resume().statusCode).toBe(202);
  };
  await post("resources/subscribe");
  stream.response.pause();
  await post("resources/read");
  await rig.emit("parcels", ["1"]);
  await rig.clock.advance(15_000);
  expect(rig.gateway.readBufferBytes).toBe(resultBytes);
  stream.response.resume();
  await eventually(() => stream.events.length === 4);
  const [answer, change] = stream.events.slice(2).map(({ data }) => JSON.parse(data));
  expect([answer.result.contents[0].text === jsonOf(rowsOf(1)), gist(change)]).toEqual([true, 1]);
  expect(rig.gateway.readBufferBytes).toBe(0);
});
