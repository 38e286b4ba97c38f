// Runs every `stride`th seed from `first` to `last`, and prints a line of JSON for each.
import { simulate } from "./simulation.ts";

const { first, last, stride, isVerbose } = JSON.parse(process.argv[2]);

function log(name, clock) {
  const print = (fields, message) =>
    console.error(new Date(clock.now()).toISOString(), name, message, JSON.stringify(fields));
  return { debug: print, info: print, warn: print, error: print };
}

for (let seed = first; seed <= last; seed += stride) {
  const { violation, counts, digest } = await simulate(seed, { log: isVerbose ? log : undefined });
  const failure = violation && {
    checker: violation.checker,
    message: violation.checker ? violation.message : violation.stack,
  };
  console.log(JSON.stringify({ seed, failure, counts, digest }));
}
