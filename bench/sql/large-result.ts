import { setTimeout } from "node:timers/promises";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { timeMs } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import { peakMiB, writtenKiB } from "../measure/usage.ts";
import { type Stage, ticketsSql } from "./stage.ts";

const rows = 100_000;
const rounds = 15;

/** One changed row in a result of 100,000, with `serve` in a process of its own so that its memory can be told apart. */
export async function measureLargeResult(scope: Scope, stage: Stage, report: Report): Promise<void> {
  const ours = await stage.startOurs(scope, rows, { isServed: true, every: "60m", pacing: { batchWaitMs: 0 } });
  const { client, router, handler } = ours.parts;
  if (!router) throw new Error("The router has no process of its own.");

  const turns: { fetchMs: number; oursMs: number; routerKiB: number; agentKiB: number }[] = [];
  let restMs = 5_000;
  while (turns.length <= rounds) {
    // A query rests for four times as long as its last read took, and that is no cost of the next.
    await setTimeout(restMs);
    const fetchMs = await timeMs(() => client.query(ticketsSql));
    const before = { router: writtenKiB(router), agent: writtenKiB(handler) };
    const { commitToHandlerMs: oursMs } = await ours.update();
    // Writes that follow the wake count too.
    await setTimeout(500);
    const [routerKiB, agentKiB] = [writtenKiB(router) - before.router, writtenKiB(handler) - before.agent];
    turns.push({ fetchMs, oursMs, routerKiB, agentKiB });
    restMs = Math.max(2_000, 5 * oursMs);
  }

  // The first turn warms both.
  const all = (name: keyof (typeof turns)[number]): number[] => turns.slice(1).map((turn) => turn[name]);
  const ratio = medianRatio(all("oursMs"), all("fetchMs"));
  report.table("One row of 100,000", [
    {
      "Fetch with `pg`, ms": median(all("fetchMs")),
      "Commit to handler, ms": median(all("oursMs")),
      Ratio: ratio,
      "Router's writes, KiB": median(all("routerKiB")),
      "At most": Math.max(...all("routerKiB")),
      "Agent's writes, KiB": median(all("agentKiB")),
      "Peak MiB": peakMiB(router),
    },
  ]);
  report.target("One row of 100,000: time over a fetch with pg", ratio, { atMost: 2 });
  report.target("One row of 100,000: KiB that the router writes", Math.max(...all("routerKiB")), { atMost: 64 });
  report.target("One row of 100,000: the router's peak MiB", peakMiB(router), { atMost: 512 });
}
