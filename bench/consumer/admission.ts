import { setTimeout } from "node:timers/promises";
import { startRedis } from "../../tests/support/redis.ts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, timeMs } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import { type Receiver, receivers } from "./receivers.ts";

type Start = Awaited<ReturnType<typeof receivers>>;

const deliveriesPerTurn = 2_000;
const rounds = 7;
const baseline = "one state write each";

/** How fast a full inbox is taken from the broker. `admission:observing` runs the second part alone. */
export async function run(scope: Scope, report: Report, filter: string): Promise<void> {
  const start = await receivers(scope, await startRedis(scope, { persistent: true }));
  if (filter !== "observing") await admitting(start, report);
  await observing(start, report);
}

async function admitting(start: Start, report: Report): Promise<void> {
  const turnOf = (receiver: Receiver) => async (): Promise<number> => {
    const ms = await timeMs(() => receiver.deliver(deliveriesPerTurn));
    return (1000 * deliveriesPerTurn) / ms;
  };
  const waking = await start("waking");
  const turns = {
    [baseline]: turnOf(await start("saver")),
    "ours, admission alone": turnOf(await start("paused")),
    async "ours, while wakes run"() {
      const rate = await turnOf(waking)();
      while ((await waking.ask("/waiting")) > 0);
      return rate;
    },
  };
  await interleave(2, turns);
  const rates = await interleave(rounds, turns);
  const ofBaseline = (each: number[]): number => medianRatio(each, rates[baseline]);
  report.table(
    "Deliveries taken from Redis in bulk, on the shipped settings.",
    Object.entries(rates).map(([Receiver, each]) => ({
      Receiver,
      "Deliveries/s": median(each),
      "Of baseline": ofBaseline(each),
    })),
  );
  report.target("Admission, of one state write each", ofBaseline(rates["ours, admission alone"]), { atLeast: 0.5 });
}

/** A turn lasts until the last wake has finished. It is long, so that the wait for late arrivals hides little. */
async function observing(start: Start, report: Report): Promise<void> {
  const count = 4 * deliveriesPerTurn;
  const turnOf = (receiver: Receiver) => async (): Promise<number> => {
    const ms = await timeMs(async () => {
      await receiver.deliver(count);
      while ((await receiver.ask("/waiting")) > 0) await setTimeout(10);
    });
    // The record's last write must not fall in the other contender's turn.
    await setTimeout(1_100);
    return (1000 * count) / ms;
  };
  const turns = { off: turnOf(await start("unobserved")), on: turnOf(await start("observed")) };
  await interleave(1, turns);
  const rates = await interleave(rounds, turns);
  report.table(
    "Changes taken from Redis and handled, each with a key of its own.",
    Object.entries(rates).map(([name, each]) => ({ "Decision record and metrics": name, "Changes/s": median(each) })),
  );
  report.target("An agent with its decision record and metrics, of one without", medianRatio(rates.on, rates.off), {
    atLeast: 0.9,
  });
}
