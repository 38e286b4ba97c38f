import fc from "fast-check";
import { expect, test } from "vitest";
import { LaneQueue } from "./lane-queue.ts";
import { keysOf } from "./pending-change.ts";

const key = fc.constantFrom("a", "b", "c", "d");
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      add: fc.record({
        key: fc.option(key, { nil: undefined }),
        other: fc.option(key, { freq: 2 }),
        op: fc.constantFrom("i", "u", "d"),
        sequence: fc.nat(3),
        group: fc.constantFrom(undefined, undefined, "g", "h"),
      }),
    }),
  },
  { weight: 1, arbitrary: fc.record({ look: fc.nat(4) }) },
  { weight: 2, arbitrary: fc.record({ take: fc.integer({ min: 1, max: 4 }) }) },
  { weight: 2, arbitrary: fc.record({ finish: fc.nat() }) },
);

test("every change is given once, with others of its group, and never while another wake has its key", () => {
  const property = fc.property(fc.array(step, { maxLength: 80, size: "max" }), fc.boolean(), (steps, isCoalescing) => {
    const [queue, added, given, running] = [new LaneQueue(), [], [], []];
    let nowMs = 0;
    const look = (count) => {
      const found = [];
      for (const group of queue.groups(nowMs)) {
        for (const merged of queue.walk({ nowMs, group, isCoalescing, readyMs: (each) => each.at(-1).arrivedMs + 3 })) {
          if (found.push(merged) >= count) break;
        }
        expect(found.flat().filter((change) => (change.group ?? "") !== group)).toEqual([]);
        if (found.length > 0) break;
      }
      return found.flat();
    };
    const take = (count) => {
      const batch = look(count);
      const busy = running.flat().flatMap(keysOf);
      expect(batch.flatMap(keysOf).filter((each) => busy.includes(each))).toEqual([]);
      queue.remove(batch);
      for (const change of batch) queue.occupy(change);
      given.push(...batch.map(({ id }) => id));
      return batch.length > 0 && running.push(batch);
    };
    const finish = (index) => running.splice(index, 1)[0]?.forEach((change) => queue.vacate(change));
    for (const { add, ...rest } of steps) {
      nowMs++;
      if (add) {
        const oldKey = add.key && add.other && add.other !== add.key ? { oldKey: add.other, op: "u" } : {};
        queue.add({ ...add, ...oldKey, id: added.push(added.length) - 1, arrivedMs: nowMs, sourceTag: 0 });
      } else if ("look" in rest) look(rest.look);
      else if ("take" in rest) take(rest.take);
      else finish(rest.finish % (running.length || 1));
    }
    nowMs += 3;
    while (take(3) || running.length > 0) finish(0);
    expect(given.toSorted((a, b) => a - b)).toEqual(added);
    expect(queue.drain()).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
