import { expect, test } from "vitest";
import { placeNewest } from "./key-order.ts";

function inOrder(arrivals) {
  const changes = [];
  for (const arrival of arrivals) {
    changes.push({ op: "u", sequence: 1, sourceTag: 0, arrivedMs: 0, key: "k", ...arrival });
    placeNewest(changes, "k");
  }
  return changes;
}

test.each([
  ["udi", "diu"],
  ["iud", "diu"],
  ["du", "ud"],
])("the rows of one event that arrive as %s run as %s", (arrived, run) => {
  expect(
    inOrder(Array.from(arrived, (op) => ({ op })))
      .map(({ op }) => op)
      .join(""),
  ).toBe(run);
});

test.each([
  [1_000, 0],
  [1_001, 1],
])("a late change passes at most 1,000 of its key: behind %i it gets place %i", (count, place) => {
  const earlier = Array.from({ length: count }, (_, n) => ({ sequence: n + 2 }));
  expect(inOrder([...earlier, { sequence: 1 }]).findIndex(({ sequence }) => sequence === 1)).toBe(place);
});
