const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const underOne = new Intl.NumberFormat("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 2 });

export function count(value: number): string {
  return whole.format(value);
}

export function counted(value: number, one: string, many: string = `${one}s`): string {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** Money has no sign, since it is in the unit of the user's own prices. */
export function cost(value: number): string {
  return (value > 0 && value < 0.1 ? underOne : cents).format(value);
}

/** In the largest unit that gives at least 2, or exactly 1. */
export function duration(ms: number): string {
  for (const [unitMs, unit] of [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
  ] as const) {
    if (ms >= 2 * unitMs || ms === unitMs) return `${count(ms / unitMs)} ${unit}`;
  }
  if (ms < 1_000) return `${count(ms)} ms`;
  return `${ms < 10_000 ? Number((ms / 1_000).toFixed(1)) : count(ms / 1_000)} s`;
}

export function relativeTime(at: number, now: number): string {
  const distanceMs = Math.round(Math.abs(at - now) / 1_000) * 1_000;
  if (distanceMs < 2_000) return at > now ? "in a moment" : "just now";
  return at < now ? `${duration(distanceMs)} ago` : `in ${duration(distanceMs)}`;
}
