import { seededRandom } from "@drasi-agent-router/runtime/testing";

/** The sfc32 generator, started from `seededRandom`, whose hash for each number would take a tenth of a run's time. */
export function fastRandom(seed) {
  const start = seededRandom(seed);
  let [a, b, c, counter] = [0, 0, 0, 0].map(() => (start() * 2 ** 32) | 0);
  return () => {
    const sum = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + sum) | 0;
    return (sum >>> 0) / 2 ** 32;
  };
}

export function diceOf(seed) {
  const random = fastRandom(seed);
  const below = (bound) => Math.floor(random() * bound);
  return { fraction: random, below, chance: (odds) => random() < odds, pick: (items) => items[below(items.length)] };
}
