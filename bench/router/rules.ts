import { agentInboxTopic } from "@drasi-agent-router/contracts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { interleave, repeatFor } from "../measure/rounds.ts";
import { median, medianRatio } from "../measure/statistics.ts";
import { peakMiB } from "../measure/usage.ts";
import { eventSeries, rows } from "./events.ts";
import { crowdQueries, crowdRules, memoryTarget } from "./crowd.ts";
import { agent, type Sender, Stage, subscribeArguments } from "./stage.ts";
import { httpPost } from "./wire.ts";

const sizes = [100, 10_000, 100_000] as const;
type Size = (typeof sizes)[number];

const rounds = 9;
const turnMs = 100;
const routerIdOf = (size: Size): string => `bench/rules-${size}`;
const recipient = { queryId: "one-recipient", subscriber: agent(0) };

export async function run(scope: Scope, report: Report): Promise<void> {
  const stage = await Stage.open(scope, [...crowdQueries, recipient.queryId, "joined"]);
  for (const size of sizes) await stage.storeRules(routerIdOf(size), [recipient, ...crowdRules(size - 1)]);

  const routers = new Map<Size, Sender>();
  const bySize = (rounds: number, turn: (size: Size) => Promise<number>): Promise<Record<string, number[]>> =>
    interleave(rounds, Object.fromEntries(sizes.map((size) => [size, () => turn(size)])));
  const startUp = await bySize(3, async (size) => {
    await routers.get(size)?.process.kill("SIGTERM");
    const startMs = performance.now();
    routers.set(size, await stage.startRouter(routerIdOf(size)));
    return performance.now() - startMs;
  });
  const routerOf = (size: Size): Sender => routers.get(size) as Sender;

  const next = eventSeries(recipient.queryId, rows(1));
  const routing = await bySize(2 * rounds, async (size) => {
    const timesMs = await repeatFor(turnMs, () => routerOf(size).post(next()));
    await stage.collect([agentInboxTopic(routerIdOf(size), recipient.subscriber)], timesMs.length);
    return median(timesMs);
  });
  const subscribing = await bySize(rounds, (size) => subscribeTurn(routerOf(size)));

  report.table(
    "Median times, by the number of rules that the router holds.",
    sizes.map((size) => ({
      Rules: size,
      "Start-up ms": median(startUp[size] ?? []),
      "Subscribe ms": median(subscribing[size] ?? []),
      "One-recipient event ms": median(routing[size] ?? []),
      "Peak MiB": peakMiB(routerOf(size).process),
    })),
  );
  const over = (times: Record<string, number[]>, size: Size): number =>
    medianRatio(times[100_000] ?? [], times[size] ?? []);
  report.target("Subscribe, 100,000 rules over 100", over(subscribing, 100), { atMost: 2 });
  report.target("One-recipient event, 100,000 rules over 100", over(routing, 100), { atMost: 2 });
  report.target("Start-up, 100,000 rules over 10,000", over(startUp, 10_000), { atMost: 10 });
  report.target("Peak MiB with 100,000 rules", peakMiB(routerOf(100_000).process), memoryTarget);
}

/** Times new subscribers' calls over MCP. Each then leaves, so that the table keeps its size. */
async function subscribeTurn(router: Sender): Promise<number> {
  async function call(name: string, args: object, expected: string): Promise<number> {
    const params = { name, arguments: args };
    const request = httpPost("/mcp", JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }));
    const startMs = performance.now();
    const answer = await router.wire.send(request);
    if (!answer.includes(expected)) throw new Error(answer);
    return performance.now() - startMs;
  }
  const timesMs: number[] = [];
  for (let index = 1; index <= 40; index++) {
    const { operations, ...rule } = subscribeArguments({ queryId: "joined", subscriber: agent(-index) });
    timesMs.push(await call("subscribe", { ...rule, operations }, '"status":"created"'));
    await call("unsubscribe", rule, '"removed":true');
  }
  return median(timesMs);
}
