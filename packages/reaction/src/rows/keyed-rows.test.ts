import fc from "fast-check";
import { expect, test } from "vitest";
import { KeyedRows, keyOf } from "./keyed-rows.ts";

test("a number is one key however it is written, and other keys stay apart", () => {
  const distinct = (...keys) => new Set(keys.map(keyOf)).size;
  expect(distinct(["100"], ["100.0"], ["100.00"], ['"100"'])).toBe(1);
  expect(distinct(["1.5"], ["1.50"])).toBe(1);
  expect(distinct(['"1.1"'], ['"1.10"'], ['"01"'], ["1"], ["10"], ['"a,b"'], ['"a"', '"b"'], ["1", "0"])).toBe(8);
});

test("pages give each row that stays exactly once, whatever changes between them", () => {
  const writes = fc.array(fc.tuple(fc.nat(40), fc.boolean()), { maxLength: 30 });
  const property = fc.property(writes, fc.array(writes), fc.integer({ min: 1, max: 5 }), (first, later, limit) => {
    const rows = new KeyedRows();
    const apply = (list) => list?.forEach(([id, isThere]) => rows.set(`${id}`, isThere ? `{"id":${id}}` : undefined));
    rows.page({ limit });
    apply(first);
    const stayed = new Set(rows.values());
    const seen = [];
    for (let after, turn = 0; ; turn++) {
      const page = rows.page({ after, limit });
      seen.push(...page.rows);
      if ((after = page.next) === undefined) break;
      apply(later[turn]);
      for (const [id, isThere] of later[turn] ?? []) if (!isThere) stayed.delete(`{"id":${id}}`);
    }
    expect(new Set(seen).size).toBe(seen.length);
    expect(seen).toEqual(expect.arrayContaining([...stayed]));
    expect(rows.characters).toBe([...rows.entries()].flat().join("").length);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
