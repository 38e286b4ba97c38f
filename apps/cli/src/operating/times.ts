import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";

const unitsMs = { w: 604_800_000, d: 86_400_000, h: 3_600_000, m: 60_000, s: 1_000 } as const;
const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true, local: true })]);

/** A span before `now`, such as `2h` or `1h30m`, or an ISO 8601 time, which is in UTC unless it names a zone. */
export function readTime(flag: string, typed: string | undefined, now: number): number | undefined {
  if (typed === undefined) return undefined;
  const text = typed.trim();
  if (/^(\d+(\.\d+)?[wdhms])+$/i.test(text)) {
    const parts = [...text.toLowerCase().matchAll(/([\d.]+)(\w)/g)];
    return parts.reduce((at, [, count, unit]) => at - Number(count) * unitsMs[unit as keyof typeof unitsMs], now);
  }
  const iso = text
    .toUpperCase()
    .replace(" ", "T")
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00");
  if (isoTime.safeParse(iso).success) return Date.parse(/T[\d:.]+$/.test(iso) ? `${iso}Z` : iso);
  throw new ConfigError(`${flag} must be a span such as 90s, 15m, 2h or 7d, or a time such as 2026-03-01T14:30Z.`);
}

export function timeText(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+Z$/, "Z");
}

/** In its largest whole unit. */
export function ageText(at: number | null | undefined, now: number): string | undefined {
  if (at === null || at === undefined) return undefined;
  const ageMs = Math.max(0, now - at);
  const [unit, ms] = Object.entries(unitsMs).find(([, each]) => ageMs >= 2 * each) ?? ["s", unitsMs.s];
  return `${Math.floor(ageMs / ms)}${unit}`;
}
