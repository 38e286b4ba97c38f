import { nanosOf, usageOf } from "../subscriptions/spend-options.ts";
import { type Buckets, bucketsFor, countByBucket } from "./buckets.ts";
import { notesOnRequest, notesOnTally } from "./notes.ts";
import { type PastEvent, recordsOf } from "./past-event.ts";
import { type CheckedRequest, ForecastError, type Scenario } from "./request.ts";
import type { Forecast, ForecastOutcome, PerWake } from "./result.ts";
import { Simulation } from "./simulation.ts";
import { Tally } from "./tally.ts";

/**
 * Gives the events to the real scheduler, once for each set of options, and calls no handler. It reads them once, and
 * keeps the rows only of changes that are waiting.
 */
export async function runForecast(request: CheckedRequest, events: AsyncIterable<PastEvent>): Promise<Forecast> {
  const { scenarios, perWake, since = -Infinity, until = Infinity } = request;
  const changeTimes: number[] = [];
  let { queryId } = request;
  let simulations: Simulation[] | undefined;
  for await (const event of events) {
    if (event.queryId !== (queryId ??= event.queryId)) {
      if (request.queryId !== undefined) continue;
      throw new ForecastError("invalid_arguments", "The history has several queries. Name the one to forecast.");
    }
    if (event.at < since || event.at > until || event.changes.length === 0) continue;
    // Replicas' clocks differ a little, and the order of a history is that in which its changes came.
    const at = Math.max(Math.floor(event.at), changeTimes.at(-1) ?? 0);
    const terms = { queryId, perWake, startAt: at };
    simulations ??= await Promise.all(scenarios.map((scenario) => Simulation.start({ ...terms, scenario })));
    const records = recordsOf({ ...event, at });
    for (const simulation of simulations) await simulation.receive(at, records);
    for (let left = records.length; left > 0; left--) changeTimes.push(at);
  }
  const tallies: Tally[] = [];
  for (const index of scenarios.keys()) tallies.push((await simulations?.[index]?.finish()) ?? new Tally());
  return resultOf({ ...request, queryId }, changeTimes, tallies);
}

function resultOf(request: CheckedRequest, changeTimes: readonly number[], tallies: readonly Tally[]): Forecast {
  const { queryId = null, scenarios, perWake } = request;
  const [changes, firstAt = null, lastAt = null] = [changeTimes.length, changeTimes[0], changeTimes.at(-1)];
  const endAt = Math.max(lastAt ?? 0, ...tallies.map(({ wakeTimes }) => wakeTimes.at(-1) ?? 0));
  const buckets = firstAt === null ? { ...bucketsFor(0, 0), count: 0 } : bucketsFor(firstAt, endAt);
  const runs = scenarios.map((scenario, index) => [scenario, tallies[index] as Tally] as const);
  const [present, proposed] = runs.map((run) => outcomeOf(...run, { changes, perWake, buckets }));
  return {
    queryId,
    changes,
    firstAt,
    lastAt,
    perWake,
    timeline: { startAt: buckets.startAt, bucketMs: buckets.bucketMs, changes: countByBucket(changeTimes, buckets) },
    present: present as ForecastOutcome,
    ...(proposed && { proposed }),
    notes: [...notesOnRequest(request), ...runs.flatMap((run) => notesOnTally(...run))],
  };
}

function outcomeOf(
  { subscription: { instructions: _instructions, schema: _schema, ...subscription }, pacing, spend }: Scenario,
  { counts, reasons, wakeTimes, longestWaitMs, backlogMax, finishedAt, budgetRunsOut }: Tally,
  { changes, perWake, buckets }: { changes: number; perWake: PerWake; buckets: Buckets },
): ForecastOutcome {
  const wakes = wakeTimes.length;
  const waiting = Object.values(counts).reduce((left, count) => left - count, changes);
  return {
    settings: { subscription, pacing, ...(spend && { spend }) },
    changes,
    ...counts,
    waiting,
    reasons,
    wakes,
    wakesByBucket: countByBucket(wakeTimes, buckets),
    longestWaitMs,
    backlogMax,
    finishedAt: waiting === 0 ? finishedAt : null,
    budgetRunsOut,
    tokens: perWake.tokens === null ? null : Math.round(wakes * perWake.tokens),
    cost: perWake.cost === null ? null : (usageOf({ tokens: 0, nanos: wakes * nanosOf(perWake.cost) }).cost ?? 0),
    handlerMs: wakes * perWake.durationMs,
  };
}
