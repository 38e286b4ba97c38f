import { availableParallelism } from "node:os";
import { Option, program } from "commander";
import { Scope } from "../support/scope.ts";
import { plantedFaults } from "./planted.ts";
import { runSeeds } from "./run-seeds.ts";

const whole = (text) =>
  /^[1-9]\d*$/.test(text) ? Number(text) : program.error(`${text} is not a whole number from 1 up.`);
const { seeds, from, seed, workers, plant } = program
  .name("npm run simulate --")
  .option("--seeds <count>", "how many seeds to run", whole, 1_000)
  .option("--from <seed>", "the first of them", whole, 1)
  .option("--seed <seed>", "replay one seed, with every process's log", whole)
  .option("--workers <count>", "processes to run them in", whole, availableParallelism())
  .addOption(new Option("--plant <fault>", "put a known fault in the code first").choices(Object.keys(plantedFaults)))
  .parse()
  .opts();

const scope = new Scope();
const { passed, failed, counts, cpuMs } = await runSeeds(scope, {
  ...(seed ? { first: seed, count: 1, isVerbose: true } : { first: from, count: seeds }),
  workers,
  plant,
  onSeed: (done) => done % 500 === 0 && console.error(`${done} of ${seeds}`),
}).finally(() => scope.close());
console.table(counts);
console.log(`${passed} seeds passed, in ${Math.round(cpuMs / 1_000)} s of CPU.`);
if (failed) {
  console.log(`Seed ${failed.seed} failed. ${failed.message}`);
  console.log(`Replay it: npm run simulate -- --seed ${failed.seed}${plant ? ` --plant ${plant}` : ""}`);
  process.exitCode = 1;
}
