import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { bundle } from "../support/bundle.ts";
import { plantedFaults, sourceEdits } from "./planted.ts";

/**
 * Runs the seeds in processes of their own, and stops at the first that fails. A planted fault may trip several checkers,
 * so it is run until it trips its own.
 */
export async function runSeeds(
  scope,
  { first = 1, count, workers = 1, plant, isVerbose = false, onSeed = (_done) => {} },
) {
  const program = await bundle(scope, "tests/simulation/worker.ts", sourceEdits(plant));
  const wanted = count > 1 ? plantedFaults[plant]?.checker : undefined;
  const needs = count > 1 ? plantedFaults[plant]?.needs : undefined;
  const outcome = { passed: 0, failed: undefined, counts: {}, cpuMs: 0, digests: new Map() };

  async function work(index) {
    const share = { first: first + index, last: first + count - 1, stride: workers, isVerbose, needs };
    const child = spawn(process.execPath, ["--max-semi-space-size=32", program, JSON.stringify(share)], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(child, "exit");
    scope.defer(() => void child.kill());
    for await (const line of createInterface(child.stdout)) {
      const { seed, failure, counts, digest, cpuMs } = JSON.parse(line);
      outcome.digests.set(seed, digest);
      if (wanted && failure?.checker && failure.checker !== wanted) continue;
      if (failure) outcome.failed ??= { seed, ...failure };
      if (outcome.failed) return void child.kill();
      for (const [name, each] of Object.entries(counts)) outcome.counts[name] = (outcome.counts[name] ?? 0) + each;
      outcome.cpuMs += cpuMs;
      onSeed(++outcome.passed);
    }
    const [code] = await exited;
    if (code !== 0) throw new Error(`The simulation ended with code ${code} after ${outcome.passed} seeds.`);
  }

  await Promise.all(Array.from({ length: Math.min(workers, count) }, (_, index) => work(index)));
  return outcome;
}
