import { startRedis } from "../../tests/support/redis.ts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, timeMs } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import { type Receiver, receivers } from "./receivers.ts";

const deliveriesPerTurn = 2_000;
const rounds = 7;
const baseline = "one state write each";

/** How fast a full inbox is taken from the broker. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const start = await receivers(scope, await startRedis(scope));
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
    "Deliveries taken from Redis by ten workers.",
    Object.entries(rates).map(([Receiver, each]) => ({
      Receiver,
      "Deliveries/s": median(each),
      "Of baseline": ofBaseline(each),
    })),
  );
  report.target("Admission, of one state write each", ofBaseline(rates["ours, admission alone"]), { atLeast: 0.5 });
}
