// Runs every `stride`th seed from `first` to `last`, and prints a line of JSON for each.
import { AsyncLocalStorage } from "node:async_hooks";
import { seedHas, simulate } from "./simulation.ts";

// An agent loads this when it first needs it, and the stepped clock would run on meanwhile.
await import("../../packages/consumer/src/subscriptions/where.ts");

const { first, last, stride, isVerbose, needs } = JSON.parse(process.argv[2]);

// Stack traces, and the hook that AsyncLocalStorage puts on every promise, cost much and decide nothing here: only an
// agent's tools read that storage. A replay keeps both.
if (!isVerbose) {
  Error.stackTraceLimit = 0;
  AsyncLocalStorage.prototype.run = (_store, work, ...args) => work(...args);
}

function log(name, clock) {
  const print = (fields, message) =>
    console.error((clock.monotonic() / 1_000).toFixed(3), name, message, JSON.stringify(fields));
  return { debug: print, info: print, warn: print, error: print };
}

for (let seed = first; seed <= last; seed += stride) {
  if (needs && !seedHas(seed, needs)) continue;
  const usage = process.cpuUsage();
  const { violation, counts, digest } = await simulate(seed, { log: isVerbose ? log : undefined });
  const failure = violation && {
    checker: violation.checker,
    message: violation.checker ? violation.message : violation.stack,
  };
  const { user, system } = process.cpuUsage(usage);
  console.log(JSON.stringify({ seed, failure, counts, digest, cpuMs: (user + system) / 1_000 }));
}
