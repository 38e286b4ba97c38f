import type { Forecast, HistoryPage, RouterApi } from "@drasi-agent-router/admin";
import type { Handlers } from "../http/handlers.ts";
import { agentClient, type ScreenParts } from "./screen-parts.ts";

/** Checks the request itself, and rejects with a `CodedError`, or with what `readHistory` rejected with. */
export type Forecaster = (
  request: object,
  options: {
    readonly readHistory: (request: RouterApi["history"]["request"]) => Promise<HistoryPage>;
    readonly signal: AbortSignal;
  },
) => Promise<Forecast>;

export function whatIfHandlers(parts: ScreenParts, forecast: Forecaster): Handlers<"settings" | "forecast"> {
  /** The forecast that each session is waiting for, for one subscription. Its next edit makes that one useless. */
  const running = new Map<string, AbortController>();
  return {
    settings: async ({ agent, query_id }) => (await agentClient(parts, agent)).settings({ query_id }),
    async forecast({ agent: name, query_id: queryId, per_wake: perWake, ...rest }, { session }) {
      const agent = await (await agentClient(parts, name)).settings({ query_id: queryId });
      const [form, own] = [JSON.stringify([session, name, queryId]), new AbortController()];
      running.get(form)?.abort();
      running.set(form, own);
      try {
        const readHistory = (request: RouterApi["history"]["request"]): Promise<HistoryPage> =>
          parts.router.history(request);
        return await forecast({ queryId, agent, perWake, ...rest }, { readHistory, signal: own.signal });
      } finally {
        if (running.get(form) === own) running.delete(form);
      }
    },
  };
}
