import type { Session } from "@drasi-agent-router/admin/client";
import { type UseQueryResult, useQuery } from "@tanstack/preact-query";
import { answers, api, sessionKey } from "./client.ts";

export function useSessionQuery(): UseQueryResult<Session> {
  return useQuery({
    queryKey: sessionKey,
    queryFn: () => api.session(),
    refetchOnMount: false,
    refetchInterval: ({ state }) => state.status === "error" && 2_000,
  });
}

/** False with the view-only token, which sees no rows and cannot act. */
export function useIsAdmin(): boolean {
  return useSessionQuery().data?.role === "admin";
}

export async function signIn(token: string): Promise<void> {
  await begin(await api.signIn({ token }));
}

export async function signOut(): Promise<void> {
  await begin(await api.signOut());
}

/** What one token was shown must not be left for the next. */
async function begin(session: Session): Promise<void> {
  // An answer still on its way tells of the session before this one.
  await answers.cancelQueries({ queryKey: sessionKey });
  answers.getMutationCache().clear();
  answers.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== sessionKey[0] });
  answers.setQueryData(sessionKey, session);
}

/** Takes the token out of a link that ends in `#token=…`, and out of the tab's history. */
export function takeLinkToken(): string | undefined {
  const [, written] = /^#token=(.*)$/.exec(location.hash) ?? [];
  if (written === undefined) return undefined;
  history.replaceState(null, "", `${location.pathname}#/`);
  try {
    return decodeURIComponent(written);
  } catch {
    return written;
  }
}
