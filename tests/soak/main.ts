import { mkdirSync } from "node:fs";
import { Command, InvalidArgumentError } from "commander";
import { Scope } from "../support/scope.ts";
import { type SoakOptions, soak } from "./soak.ts";

function whole(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1.");
}

const flags = new Command("soak")
  .description("Kills routers, agents, sidecars and Redis under load, then audits every change. Exits 1 on a failure.")
  .option("--seconds <n>", "how long the load lasts", whole, 600)
  .option("--seed <n>", "picks the events, the victims and the times", whole, 1)
  .option("--kills <n>", "how many kills (default: one for each ten seconds)", whole)
  .option("--rate <n>", "changes a second, each for two agents", whole, 90)
  .option("--brisk", "redeliver within seconds, in place of the settings in deploy/")
  .option("--retries <n>", "let sidecars give up after this many retries: a low number shows a loss", whole)
  .option("--logs <folder>", "keep the output of the processes that are alive at the end")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<SoakOptions>();

if (flags.logs) mkdirSync(flags.logs, { recursive: true });
const scope = new Scope();
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => void scope.close().finally(() => process.exit(130)));
const say = (line: string) => console.error(`${new Date().toISOString().slice(11, 23)} ${line}`);
const options = { ...flags, kills: flags.kills ?? Math.ceil(flags.seconds / 10), say };
const { loadSeconds, kills, agents, heaps, stuck } = await soak(scope, options).finally(() => scope.close());

const sum = (counts: number[]) => counts.reduce((a, b) => a + b, 0);
const byKind = Object.entries(kills).map(([kind, count]) => `${kind} ${count}`);
console.log(`Seed ${flags.seed}, ${loadSeconds} s, ${sum(Object.values(kills))} kills: ${byKind.join(", ")}.`);
console.log(`Deliveries: ${sum(agents.map(({ woken, dead, lost }) => woken + dead + lost.length))}.`);
console.table(Object.fromEntries(agents.map(({ name, lost, ...rest }) => [name, { lost: lost.length, ...rest }])));
for (const { name, lost } of agents) {
  for (const place of new Set(lost.map(({ lastSeen }) => lastSeen))) {
    const marks = lost.filter(({ lastSeen }) => lastSeen === place).map(({ mark }) => mark);
    console.log(`LOST for ${name}: ${marks.length} last seen in ${place}, such as ${marks.slice(0, 10).join(", ")}.`);
  }
}
for (const { name, fifthsMiB, isFlat } of heaps) {
  const figures = fifthsMiB.map((MiB) => MiB.toFixed(1)).join(", ");
  console.log(`Live heap of ${name}, by fifths of the run: ${figures} MiB. ${isFlat ? "Flat." : "NOT FLAT."}`);
}
for (const place of stuck) console.log(`STUCK: ${place}.`);
for (const { name, inGaps } of agents) if (inGaps > 0) console.log(`GAP: ${name} misses ${inGaps} deliveries.`);
const hasFailed =
  stuck.length > 0 ||
  agents.some(({ lost, inGaps }) => lost.length + inGaps > 0) ||
  heaps.some(({ isFlat }) => !isFlat);
process.exit(hasFailed ? 1 : 0);
