import { setImmediate } from "node:timers/promises";
import { manualClock } from "@drasi-agent-router/runtime/testing";
import fc from "fast-check";
import { expect, test } from "vitest";
import { serverResults } from "../../packages/reaction/src/sources/drasi-server/server-results.ts";
import { viewService } from "../../packages/reaction/src/rows/view-service.ts";
import { readResultStream } from "../../packages/reaction/src/sources/drasi-server/result-stream.ts";
import { listen } from "../support/commands.ts";
import { damaged, fuzzing, isRow, parsed } from "../support/fuzz.ts";

const limits = { bytesMax: 100_000, timeoutMs: 1_000 };
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 4 });

async function writeInPieces(stream, bytes, lengths) {
  let at = 0;
  for (const length of lengths) await setImmediate(stream.write(bytes.subarray(at, (at += length))));
  stream.end(bytes.subarray(at));
}

test.each([
  {
    server: "the view service",
    open: (url) => viewService({ apiUrl: url, viewUrl: url }, limits, manualClock()),
    whole: '[{"header":{"sequence":7,"state":"running"}},{"data":{"PRIVATE":[1.5]}},{"data":{}}]',
    rowsIn: (items) => items.map(({ data }) => data).filter(isRow),
  },
  {
    server: "Drasi Server",
    open: (url) => serverResults(url, limits, manualClock()),
    whole: '{"success":true,"data":[{"PRIVATE":[1.5]},{}],"error":null}',
    rowsIn: ({ data }) => data,
  },
])("a damaged read is a coded error, or has the rows that JSON.parse finds: $server", async (each) => {
  let body;
  const source = each.open(
    await listen(({ url }, response) => response.end(url.startsWith("/v1/") ? '{"spec":{"container":"c"}}' : body)),
  );
  const seen = new Set();
  const property = fc.asyncProperty(damaged(fc.constant(each.whole)), async (text) => {
    body = text;
    const { rows, code, message } = await source.read("q").catch((error) => error);
    seen.add(code);
    if (rows) expect(rows.map(parsed)).toEqual(each.rowsIn(JSON.parse(text)));
    else expect(message).toMatch(/^Could not read the rows(?!.*PRIVATE)/);
  });
  await fc.assert(property, fuzzing(200));
  expect(seen).toEqual(new Set([undefined, "unavailable"]));
});

test("Drasi Server's stream gives each finished event's bytes, whatever its line ends and cuts", async () => {
  let answer;
  const url = await listen((_, response) => {
    void writeInPieces(response.writeHead(200, { "content-type": "text/event-stream" }), ...answer);
  });
  // Each character stands for one byte, so most of these are not UTF-8.
  const data = fc.string({ unit: fc.constantFrom(...Array.from('{}": \0\x85\xa0\xc3\xef\xbb\xbf\xff')), minLength: 1 });
  const other = fc.constantFrom(": heartbeat", "id: 1", "event: change", "retry: x", "datum: 1");
  const events = fc.array(fc.tuple(other, data), { maxLength: 4 });
  const property = fc.asyncProperty(events, fc.constantFrom("\n", "\r\n", "\r"), cuts, async (sent, end, lengths) => {
    const text = `${sent.map(([line, each]) => `${line}${end}data: ${each}${end}${end}`).join("")}data: unfinished`;
    answer = [Buffer.from(text, "latin1"), lengths];
    const heard = [];
    const onOpen = () => ({ take: async (bytes) => heard.push(bytes.toString("latin1")) });
    const { signal } = new AbortController();
    const cause = await readResultStream(url, { clock: manualClock(), signal, onOpen });
    expect([cause, heard]).toEqual(["Drasi Server ended the stream.", sent.map(([, each]) => each)]);
  });
  await fc.assert(property, { ...fuzzing(150), examples: [[[["id: 1", "{}"]], "\r", [14, 2]]] });
});
