import {
  checkRequest,
  type Forecast,
  ForecastError,
  type PastChange,
  type PastEvent,
  runForecast,
} from "@drasi-agent-router/consumer/forecast";
import { z } from "zod";

export interface HistoryRequest {
  readonly query_id: string;
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  readonly after?: string | undefined;
}

/** Calls a router's `POST /admin/history`, and resolves with its answer. */
export type HistoryReader = (request: HistoryRequest) => Promise<unknown>;

export const changesMaxDefault = 1_000_000;

const pageSchema = z.object({
  changes: z.array(
    z.object({
      at: z.number().min(0),
      sequence: z.string().regex(/^\d+$/),
      source_time_ms: z.number().min(0),
      op: z.enum(["i", "u", "d"]),
      position: z.int().min(0),
      before: z.string().optional(),
      after: z.string().optional(),
    }),
  ),
  cursor: z.string(),
  is_last: z.boolean(),
  has_gap: z.boolean(),
  kept_since: z.number().nullable(),
});

/** Reads a span of a router's history a page at a time. `given` is a `ForecastRequest`, unchecked. */
export async function forecastFromRouter(
  given: unknown,
  { readHistory, changesMax = changesMaxDefault }: { readHistory: HistoryReader; changesMax?: number },
): Promise<Forecast> {
  const request = await checkRequest(given);
  const { queryId, since, until } = request;
  if (queryId === undefined) throw new ForecastError("invalid_arguments", "queryId: is needed.");
  const notes = new Map<string, string>();

  async function* eventsOf(span: HistoryRequest): AsyncGenerator<PastEvent> {
    let event: (PastEvent & { changes: PastChange[] }) | undefined;
    for (let [after, count, isLast] = [span.after, 0, false]; !isLast; ) {
      const { data: page } = pageSchema.safeParse(await readHistory({ ...span, after }));
      if (!page) throw new ForecastError("failed", "The router's answer is not a page of history.");
      if ((count += page.changes.length) > changesMax) {
        throw new ForecastError("too_large", `The span has over ${changesMax} changes. Choose a shorter one.`);
      }
      if (page.has_gap) notes.set("history_gap", "The history has a gap in this span, so some changes are missing.");
      if (since !== undefined && since < (page.kept_since ?? 0)) {
        const start = new Date(page.kept_since as number).toISOString();
        notes.set("history_short", `The history begins at ${start}, after the start of the span.`);
      }
      // An event may run on over several pages.
      for (const { at, sequence, source_time_ms, ...change } of page.changes) {
        const sourceTimeMs = String(BigInt(Math.floor(source_time_ms)));
        if (event?.at !== at || event.sequence !== sequence || event.sourceTimeMs !== sourceTimeMs) {
          if (event) yield event;
          event = { queryId: span.query_id, at, sequence, sourceTimeMs, changes: [] };
        }
        event.changes.push(change);
      }
      [after, isLast] = [page.cursor, page.is_last];
    }
    if (event) yield event;
  }

  const result = await runForecast(request, eventsOf({ query_id: queryId, since, until }));
  return { ...result, notes: [...Array.from(notes, ([code, message]) => ({ code, message })), ...result.notes] };
}
