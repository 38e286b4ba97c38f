import { diceOf } from "../simulation/dice.ts";

/** A table that is written in bursts and lulls, and options of every kind, tight enough to bind within it. */
export function seededCase(seed) {
  const dice = diceOf(`forecast ${seed}`);
  return { events: eventsOf(dice), ...optionsOf(dice) };
}

function eventsOf({ below, chance, pick }) {
  const [rows, idCount] = [new Map(), pick([2, 6, 30])];
  function change(id) {
    const before = rows.get(id);
    const after = { id, customer: id % 3, level: below(4), note: below(2) };
    const isDelete = before && chance(0.2);
    if (isDelete) rows.delete(id);
    else rows.set(id, after);
    return { before, after: isDelete ? undefined : after };
  }
  return Array.from({ length: 10 + below(25) }, () => {
    const ids = new Set(Array.from({ length: chance(0.25) ? 1 + below(20) : 1 }, () => below(idCount)));
    return { afterMs: below(pick([1, 60, 400, 400, 2_500, 12_000])), changes: Array.from(ids, change) };
  });
}

function optionsOf({ below, chance, pick }) {
  const maybe = (odds, options) => chance(odds) && options;
  const periodMs = pick([4_000, 15_000]);
  const isKeyed = chance(0.8);
  const subscription = {
    ...maybe(0.2, { operations: pick([["i"], ["i", "u"], ["u", "d"]]) }),
    ...maybe(0.35, { where: pick(["after.level > 0", "op == 'd' || after.level != 2"]) }),
    ...maybe(0.2, { changed: ["level"] }),
    ...maybe(0.2, { catchUp: { ageMsMax: pick([1_500, 6_000]) } }),
    ...maybe(0.15, { spend: { costMax: 0.1, periodMs } }),
    ...maybe(0.3, {
      groupBy: ["customer"],
      perGroup: pick([{}, { concurrency: 1 }, { wakesMax: 2 }, { tokensMax: 500 }]),
    }),
    ...(isKeyed && {
      key: ["id"],
      ...maybe(0.5, { coalesce: pick([true, { quietMs: 300 }, { quietMs: 2_000, waitMsMax: 3_000 }]) }),
      ...maybe(0.35, { stale: pick(["skip", "abort"]) }),
      ...maybe(0.25, { keyCap: { wakesMax: 1 + below(3), periodMs, overCap: pick(["wait", "dead-letter"]) } }),
    }),
  };
  const pacing = {
    concurrency: pick([1, 2, 4]),
    batchSize: pick([1, 3, 20]),
    // With neither a key nor a wait, a real batch has whatever the broker has handed over so far.
    batchWaitMs: pick([isKeyed ? 0 : 1, 100, 1_500]),
    wakesPeriodMs: periodMs,
    // A forecast knows a change's size only to a few bytes. Any two of these fit, and no three.
    ...maybe(0.1, { batchBytesMax: 1_100 }),
    ...maybe(0.45, { wakesMax: 3 + below(8), overBudget: pick(["wait", "wait", "drop"]) }),
  };
  const spend = { periodMs, reserve: { tokens: 200, cost: 0.03 }, ...maybe(0.2, { tokensMax: 900 }) };
  return {
    settings: { subscription, pacing, spend },
    perWake: { durationMs: pick([0, 70, 1_000, 3_300]), tokens: 150, cost: 0.02 },
  };
}
