import { DurableQueue, queueKind } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld } from "@drasi-agent-router/runtime/testing";
import { z } from "zod";

export const kind = queueKind({ name: "test queue", version: 1, schema: z.object({ n: z.int() }) }, () => ({ n: 0 }));
export const roomy = { itemsMax: 1e9, bytesMax: 1e12 };
export const texts = (count, length = 700, from = 0) =>
  Array.from({ length: count }, (_, n) => `${from + n}:`.padEnd(length, "x"));
export const terms = (holder, durationMs = 10_000) => ({ holder, durationMs, stopping: new AbortController().signal });

/** Any number of processes on one queue, whose key is "q". */
export function queueRig() {
  const clock = manualClock();
  const world = memoryWorld({ clock });
  const open = (storage = world.backend()) => new DurableQueue({ storage, key: "q", kind });
  const all = async (queue = open()) => (await queue.refresh(), queue.scan(-1, roomy));
  const stored = async () => (await all()).map(({ text }) => text);
  const finishAll = async (queue = open()) => queue.commit({ finish: await all(queue) });

  /** Resolves with a function that takes the store back to how it is now. */
  async function checkpoint() {
    const { state } = world;
    const values = await Promise.all(state.keys().map(async (key) => [key, (await state.get(key)).value]));
    return async () => {
      const deletes = state.keys().map((key) => state.delete(key));
      await Promise.all([...deletes, ...values.map(([key, value]) => state.put(key, value, undefined))]);
    };
  }

  /** The store calls from now on, as "get q:s0". */
  function recordCalls() {
    const calls = [];
    world.intercept((call, proceed) => (calls.push(`${call.kind} ${call.key}`), proceed()));
    return calls;
  }

  /** Appends in batches that each fill a segment. */
  async function appendSegments(queue, count, { perSegment = 2, length = 8_200 } = {}) {
    for (let n = 0; n < count; n++) await queue.append(texts(perSegment, length, n * perSegment), roomy);
  }

  /** Leaves one short item in each of enough segments that compaction is due, and resolves with those items. */
  async function scatter(queue) {
    for (let n = 0; n < 620; n++) await queue.append([`stuck ${n}`, "x".repeat(16_400)], roomy);
    await queue.commit({ finish: (await all(queue)).filter(({ bytes }) => bytes === 16_400) });
    return all(queue);
  }

  return { clock, world, open, all, stored, finishAll, checkpoint, recordCalls, appendSegments, scatter };
}
