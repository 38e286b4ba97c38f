import { agentInboxTopic } from "@drasi-agent-router/contracts";
import { intakeLimits } from "@drasi-agent-router/reaction";
import { eventually } from "../../tests/support/eventually.ts";
import type { Scope } from "../../tests/support/scope.ts";
import type { Cell, Report } from "../measure/report.ts";
import { timeMs } from "../measure/rounds.ts";
import { peakMiB } from "../measure/usage.ts";
import { crowdQueries, crowdRules, memoryTarget } from "./crowd.ts";
import { eventRequest, row, rows } from "./events.ts";
import { agent, Stage } from "./stage.ts";

const routerId = "bench/limits";
const queryId = "large";
const largeBytes = 16 * 1024 * 1024;
const { eventBytesMax, rowsPerEventMax, rowLevelsMax } = intakeLimits;
const nested = (levels: number): string => `{"a":${"[".repeat(levels - 1)}${"]".repeat(levels - 1)}}`;
const filling = (bytes: number, rowBytes: number): string[] => rows(Math.floor(bytes / (rowBytes + 1)), rowBytes);
const nearlyFull = eventBytesMax - 4_096;

/** A fault comes last where it can, after as much as may be sent, so that the whole event must be read. */
const pastLimits: Record<string, () => string[]> = {
  "One row over the size limit": () => [row(0, eventBytesMax)],
  "Four times the size limit": () => filling(4 * eventBytesMax, 100_000),
  "One row too many": () => Array<string>(rowsPerEventMax + 1).fill("{}"),
  "11 million empty rows": () => Array<string>(Math.floor(nearlyFull / 3)).fill("{}"),
  "One level too deep, after 32 MiB of rows": () => [...filling(nearlyFull, 128), nested(rowLevelsMax + 1)],
  "One level too deep, after 16 million values": () => [
    `{"a":[${"0,".repeat(nearlyFull / 2)}0]}`,
    nested(rowLevelsMax + 1),
  ],
  "16 million levels deep": () => [nested(nearlyFull / 2)],
};

/** Sends the largest and the worst input to one router that holds 100,000 rules. */
export async function run(scope: Scope, report: Report): Promise<void> {
  const stage = await Stage.open(scope, [...crowdQueries, queryId]);
  const rules = [agent(0), agent(1)].map((subscriber) => ({ queryId, subscriber }));
  const inboxes = rules.map(({ subscriber }) => agentInboxTopic(routerId, subscriber));
  const [healthy = "", failing = ""] = inboxes;
  await stage.storeRules(routerId, [...rules, ...crowdRules(100_000 - rules.length)]);
  const router = await stage.startRouter(routerId);
  const lines: Record<string, Cell>[] = [];
  let sequence = 0;
  async function measure(input: string, work: () => Promise<unknown>): Promise<number> {
    const ms = await timeMs(work);
    lines.push({ Input: input, ms, "Peak MiB so far": peakMiB(router.process) });
    return ms;
  }
  function send(input: string, added: readonly string[], status?: "DROP"): Promise<number> {
    const request = eventRequest(queryId, added, ++sequence);
    return measure(input, () => router.post(request, status));
  }

  for (const rowBytes of [150_000, 128]) {
    const added = filling(largeBytes, rowBytes);
    await send(`16 MiB as ${added.length.toLocaleString("en")} rows, to 2 agents`, added);
    await stage.collect(inboxes, 2 * added.length);
    // A stream cannot be appended to while its key holds a string.
    await stage.redis.command("SET", failing, "broken");
    await send("The same, with one inbox failing", added);
    await stage.collect([healthy], added.length);
    await stage.redis.command("DEL", failing);
    const isDrained = async (): Promise<boolean> => (await stage.redis.command("XLEN", failing)) === added.length;
    await measure("It heals, and its outbox drains", () => eventually(isDrained, { withinMs: 120_000 }));
    await stage.collect([failing], added.length);
  }
  report.target("Peak MiB with 100,000 rules and 16 MiB events", peakMiB(router.process), memoryTarget);

  const refusalsMs: number[] = [];
  for (const [input, added] of Object.entries(pastLimits)) {
    refusalsMs.push(await send(`Refused: ${input}`, added(), "DROP"));
    await router.post(eventRequest(queryId, rows(1), ++sequence));
    await eventually(async () => (await stage.redis.command("XLEN", failing)) === 1);
    await stage.collect(inboxes, 2);
  }
  report.table("One router with 100,000 rules. After each refusal a good event is delivered.", lines);
  report.target("Slowest refusal, ms", Math.max(...refusalsMs), { atMost: 1_000 });
  report.target("Peak MiB after every refusal", peakMiB(router.process), memoryTarget);
}
