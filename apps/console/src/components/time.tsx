import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { relativeTime } from "../text/quantities.ts";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const dateMax = 8.64e15;

/** The time of day, and the date unless it is today's. */
export function timeText(at: number): string {
  const date = new Date(Math.min(at, dateMax));
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

function Instant({ at, text }: { at: number; text: string }): VNode {
  const exact = new Date(Math.min(at, dateMax)).toISOString();
  return (
    <time dateTime={exact} title={exact}>
      {text}
    </time>
  );
}

export function Time({ at }: { at: number }): VNode {
  return <Instant at={at} text={timeText(at)} />;
}

export function RelativeTime({ at }: { at: number }): VNode {
  return <Instant at={at} text={relativeTime(at, useNow())} />;
}
