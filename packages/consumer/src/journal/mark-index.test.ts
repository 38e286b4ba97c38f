import { expect, test } from "vitest";
import { MarkIndex } from "./mark-index.ts";

/** Some IDs are further apart than one block can span. */
function filled() {
  const index = new MarkIndex();
  const ids = Array.from({ length: 5_000 }, (_, n) => n * 7 + Math.floor(n / 1_500) * 2 ** 40);
  for (const [n, id] of ids.entries()) index.add(id, [`own ${n}`, `shared ${n % 1_000}`]);
  return { index, ids };
}

test("each item is found by each of its marks, in the order of the IDs", () => {
  const { index, ids } = filled();
  expect(ids.map((_, n) => index.find([`own ${n}`]))).toEqual(ids.map((id) => [id]));
  const shared = [999, 1_999, 2_999, 3_999, 4_999].map((n) => ids[n]);
  expect(index.find(["shared 999", "own 1999", "own 0"])).toEqual([ids[0], ...shared]);
  expect(index.find(["shared 999"], ids[2_999])).toEqual(shared.slice(3));
  expect(index.find(["none"])).toEqual([]);
});

test("dropping the oldest frees them, and loses none of the rest", () => {
  const { index, ids } = filled();
  index.dropBefore(ids[3_999]);
  expect(index.size).toBeLessThan(2_100);
  expect(index.find(["shared 999"])).toEqual([ids[3_999], ids[4_999]]);
  index.dropBefore(Number.POSITIVE_INFINITY);
  expect([index.size, index.find(["own 4999"]), index.lastId]).toEqual([0, [], ids[4_999]]);
});
