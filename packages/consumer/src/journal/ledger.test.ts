import { encodeDocument } from "@drasi-agent-router/runtime";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fuzzing } from "../../../../tests/support/fuzz.ts";
import { emptyLedger, ledgerFormat, noteReceipts, recordGap } from "./ledger.ts";

const t0 = 1_790_000_000_000;
const range = (count) => Array.from({ length: count }, (_, n) => n + 1);
const newLedger = () => ({ ...emptyLedger(), notedSince: 0 });

function receipt(number, { token = "a", queryId = "q", startedAt = t0, confirmed = number - 1 } = {}) {
  const mark = [`${number}`, `${t0}`, startedAt + number];
  return { token, queryId, incarnation: "0".repeat(36), startedAt, confirmed, number, mark };
}

function missedIn(ledger) {
  for (const { token, confirmed } of ledger.runs) recordGap(ledger, token, confirmed, t0);
  return ledger.totals.missed;
}

test("in any order and with any copies, what is missed is exactly the confirmed numbers that did not come", () => {
  const groups = fc.array(fc.array(fc.integer({ min: 1, max: 60 })), { minLength: 1 });
  const property = fc.property(groups, fc.integer({ min: 1, max: 8 }), (arrivals, callSize) => {
    const confirmedBefore = (number) => Math.floor((number - 1) / callSize) * callSize;
    const ledger = newLedger();
    for (const numbers of arrivals) {
      noteReceipts(
        ledger,
        numbers.map((number) => receipt(number, { confirmed: confirmedBefore(number) })),
        t0,
      );
    }
    const came = new Set(arrivals.flat());
    const absent = range(confirmedBefore(Math.max(1, ...came))).filter((number) => !came.has(number));
    expect([missedIn(ledger), missedIn(ledger)]).toEqual([absent.length, absent.length]);
    if (absent.length === 0) return;
    const [{ previous, next }] = ledger.gaps;
    expect(Number(previous?.[0] ?? 0)).toBe(absent[0] - 1);
    expect(Number(next[0])).toBe(Math.min(...[...came].filter((number) => number > absent.at(-1))));
  });
  fc.assert(property, fuzzing(300));
});

test("past 2,000 holes the widest are kept", () => {
  const ledger = newLedger();
  noteReceipts(ledger, [...range(3_000).map((n) => receipt(2 * n)), receipt(56_001)], t0);
  expect(missedIn(ledger)).toBe(50_000 + 1_999);
});

test("past 16 runs of a query a run with a hole is kept, and a forgotten run that goes on makes up no gap", () => {
  const ledger = newLedger();
  const run = (n) => ({ token: n.toString(16), startedAt: t0 + 100 * n });
  noteReceipts(ledger, [receipt(3, run(0))], t0);
  for (const n of range(30))
    noteReceipts(
      ledger,
      range(9).map((number) => receipt(number, run(n))),
      t0,
    );
  expect(ledger.runs.map(({ token }) => token)).toSatisfy((kept) => kept.length === 16 && !kept.includes("1"));
  const goesOn = { ...receipt(10, run(1)), mark: ["10", "0", t0 + 9_000] };
  noteReceipts(ledger, [receipt(4, run(1)), goesOn], t0);
  expect(missedIn(ledger)).toBe(2);
});

test("a run that another replaced a day ago is forgotten, but not a query's only run", () => {
  const ledger = newLedger();
  const receipts = [receipt(1), receipt(1, { token: "b", queryId: "r" })];
  noteReceipts(ledger, [...receipts, receipt(1, { token: "c", startedAt: t0 + 86_400_001 })], t0);
  expect(ledger.runs.map(({ token }) => token).sort()).toEqual(["b", "c"]);
});

test("at every bound it leaves a quarter of its document to the fingerprints", () => {
  const ledger = newLedger();
  const run = (n) => ({ token: n.toString(16).padStart(20, "0"), queryId: `${n}`.padStart(253, "q") });
  noteReceipts(
    ledger,
    range(1_200).flatMap((n) => [2e9, 4e9, 6e9].map((number) => receipt(number, run(n)))),
    t0,
  );
  expect([ledger.runs.length, ledger.runs.flatMap(({ holes }) => holes).length]).toEqual([1_000, 2_000]);
  expect(JSON.stringify(encodeDocument(ledgerFormat, ledger)).length).toBeLessThan(768 * 1024);
});
