import { getPriority } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { ForecastPool } from "./forecast-pool.ts";

const request = { queryId: "q" };
const never = () => new Promise(() => {});

function poolOf(limits) {
  const pool = new ForecastPool(limits);
  onTestFinished(() => pool.close());
  return pool;
}

/** One event, cut into pages. */
function pagesOf({ pages, size, text = "" }) {
  return async ({ after = "0" }) => ({
    changes: Array.from({ length: size }, (_, at) => {
      const position = Number(after) * size + at;
      return {
        at: 5_000,
        sequence: "1",
        source_time_ms: 1,
        op: "i",
        position,
        after: JSON.stringify({ position, text }),
      };
    }),
    cursor: String(Number(after) + 1),
    is_last: Number(after) + 1 === pages,
    has_gap: after === "1",
    kept_since: 1_000,
  });
}

const isAlive = (pid) => {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
};

test("a forecast runs in a process of its own, on pages that the caller reads, up to the limit of changes", async () => {
  const pool = poolOf({ changesMax: 60 });
  const pacing = { batchWaitMs: 0, batchSize: 60 };
  const running = pool.run(
    { ...request, since: 0, proposed: { pacing } },
    { readHistory: pagesOf({ pages: 3, size: 20 }) },
  );
  const [pid] = pool.pids;
  expect(getPriority(pid)).toBeGreaterThanOrEqual(10);
  const tooMany = pool.run(request, { readHistory: pagesOf({ pages: 1, size: 61 }) }).catch((error) => error);
  const result = await running;
  expect(result).toMatchObject({ changes: 60, present: { wakes: 3 }, proposed: { wakes: 1 } });
  expect(result.notes.slice(0, 2).map(({ code }) => code)).toEqual(["history_short", "history_gap"]);
  expect(isAlive(pid)).toBe(false);
  expect(await tooMany).toMatchObject({ code: "too_large", message: expect.stringContaining("over 60 changes") });
});

test("a bad request is refused, and the reader's error is passed on", async () => {
  const [pool, refusal] = [poolOf(), new Error("no history")];
  await Promise.all([
    expect(
      pool.run({ ...request, proposed: { subscription: { where: ">" } } }, { readHistory: never }),
    ).rejects.toMatchObject({
      code: "invalid_arguments",
      message: expect.stringContaining("proposed.subscription: where"),
    }),
    expect(pool.run(request, { readHistory: () => Promise.reject(refusal) })).rejects.toBe(refusal),
  ]);
});

test("a third at once is refused, and cancelling or closing ends a process and frees its place", async () => {
  const [pool, cancel] = [poolOf(), new AbortController()];
  const run = (signal) => pool.run(request, { readHistory: never, signal }).catch(({ code }) => code);
  const [first, second] = [run(cancel.signal), run()];
  const { pids } = pool;
  expect(await run()).toBe("busy");
  cancel.abort();
  expect(await first).toBe("cancelled");
  expect(pids.map(isAlive)).toEqual([false, true]);
  const third = run();
  await pool.close();
  expect([await second, await third, await run()]).toEqual(["cancelled", "cancelled", "cancelled"]);
  expect(pool.pids).toEqual([]);
});

test("a forecast that takes too long is ended", async () => {
  await expect(poolOf({ timeoutMs: 50 }).run(request, { readHistory: never })).rejects.toMatchObject({
    code: "timeout",
  });
});

test("a forecast that fills its memory ends alone, and says so", async () => {
  const readHistory = pagesOf({ pages: 1_000, size: 10, text: "x".repeat(100_000) });
  await expect(poolOf({ heapMiBMax: 64 }).run(request, { readHistory })).rejects.toMatchObject({
    code: "too_large",
    message: expect.stringContaining("memory"),
  });
});
