import { checkRequest, type Forecast, type ForecastRequest, runForecast } from "@drasi-agent-router/consumer/forecast";
import { type ExportedHistory, readExportedHistory } from "./exported-history.ts";

export interface ForecastOptions extends Omit<ForecastRequest, "agent"> {
  /** Packed events, each with the time `at` which it came: JSON Lines, as `history export` writes, or an iterable. */
  readonly history: ExportedHistory;
}

/**
 * Says what a subscription would have made of a history: its wakes, waits and spend. It runs the real scheduler on a
 * stepped clock, and calls no handler. Rejects with code `invalid_arguments` for a bad option or event.
 */
export async function forecast(options: ForecastOptions): Promise<Forecast> {
  const { history, ...request } = { ...options };
  const checking = checkRequest(request);
  const events = readExportedHistory(history);
  // A readline interface loses the lines that it reads before it is first asked for one.
  const first = events.next();
  try {
    const [checked] = await Promise.all([checking, first]);
    return await runForecast(checked, resumed(await first, events));
  } finally {
    void events.return(undefined).catch(() => {});
  }
}

async function* resumed<Item>(first: IteratorResult<Item>, rest: AsyncIterable<Item>): AsyncGenerator<Item> {
  if (first.done) return;
  yield first.value;
  yield* rest;
}
