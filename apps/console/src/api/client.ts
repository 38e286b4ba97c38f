import { CallError, type Client, type ConsoleApi, createConsoleClient } from "@drasi-agent-router/admin/client";
import { MutationCache, QueryCache, QueryClient } from "@tanstack/preact-query";

export const api: Client<ConsoleApi> = createConsoleClient();

export const sessionKey: readonly string[] = ["session"];

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof CallError && error.status === status;
}

/** Whether the console's own server, or a proxy in front of it, failed to answer. */
export function isDisconnected(error: unknown): boolean {
  return hasStatus(error, 0) || (error instanceof CallError && error.message.startsWith("The console's server"));
}

function onError(error: unknown): void {
  if (hasStatus(error, 401)) void answers.invalidateQueries({ queryKey: sessionKey });
}

/** The latest answers, in memory only. A server on this machine can be reached when the browser is offline. */
export const answers: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError }),
  mutationCache: new MutationCache({ onError }),
  defaultOptions: {
    queries: { retry: false, networkMode: "always", gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
});
