const units: readonly (readonly [RegExp, number])[] = [
  [/^(ms|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1_000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|weeks?)$/i, 604_800_000],
];

const durationPart = /(\d+(?:\.\d+)?) *([a-z]+) */giy;

/** NaN unless the text is one or more numbers, each with a unit, such as `1m30s`. */
export function durationMs(text: string): number {
  const parts = [...text.trim().matchAll(durationPart)];
  if (parts.length === 0 || parts.map(([whole]) => whole).join("") !== text.trim()) return Number.NaN;
  const unitMs = (unit = ""): number => Number(units.find(([names]) => names.test(unit))?.[1]);
  return Math.round(parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * unitMs(unit), 0));
}
