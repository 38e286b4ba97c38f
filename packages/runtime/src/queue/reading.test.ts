import { expect, test } from "vitest";
import { queueRig, roomy, texts } from "../../../../tests/support/queue-rig.ts";

const fileReads = (calls) => calls.filter((call) => call.startsWith("get q:"));

test("read gives the unfinished items among the IDs in order, and reads each segment once", async () => {
  const { open, all, recordCalls, appendSegments } = queueRig();
  const writer = open();
  await appendSegments(writer, 3, { perSegment: 30, length: 700 });
  await writer.append([...texts(1, 300_000), "open"], roomy);
  const items = await all(writer);
  await writer.commit({ finish: [items[1], ...items.slice(30, 60)] });

  const reader = open();
  await reader.refresh();
  const calls = recordCalls();
  const ids = [91, 61, 0, 1, 40, 90, 2, 60, 0].map((index) => items[index].id);
  expect(await reader.read([...ids, 31, 9e9])).toEqual([0, 2, 60, 61, 90, 91].map((index) => items[index]));
  expect(fileReads(calls)).toEqual(["get q:s0", "get q:s2", "get q:o0.0", "get q:o0.1", "get q:o0.2"]);
});

test("an ID that was never given out finishes nothing", async () => {
  const { open, stored } = queueRig();
  const queue = open();
  await queue.append(["kept"], roomy);
  const finish = [1, 50_000].map((id) => ({ id, bytes: 4 }));
  expect(await queue.commit({ finish, change: (_, finished) => finished })).toEqual([]);
  expect(queue.totals).toEqual({ items: 1, bytes: 4, appended: 1 });
  expect(await stored()).toEqual(["kept"]);
});

test("about 8 MiB of segments are kept in memory, and older ones are read again", async () => {
  const { open, all, recordCalls, appendSegments } = queueRig();
  await appendSegments(open(), 600);
  const queue = open();
  const ids = (await all(queue)).map(({ id }) => id);
  const calls = recordCalls();
  await queue.read(ids.slice(-2 * 480));
  expect(fileReads(calls)).toEqual([]);
  await queue.read(ids.slice(0, 2 * 50));
  expect(fileReads(calls)).toHaveLength(50);
});
