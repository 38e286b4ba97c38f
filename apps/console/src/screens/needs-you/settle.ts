import type { ConsoleApi, LetterGroup, Settlement } from "@drasi-agent-router/admin/client";

export type LetterRequest = ConsoleApi["redriveLetters"]["request"];
export type Total = Omit<Settlement, "next">;

/**
 * Leaves out letters that come after the group was shown, at `shownAt` by the server's clock. A partial group's `last_at`
 * is only that of the last letter counted.
 */
export function requestOf(group: LetterGroup, shownAt: number): LetterRequest {
  const { keeper, agent, query_id, reason, last_at, is_partial } = group;
  return { keeper, agent, query_id, reason, until: is_partial ? Math.max(last_at, shownAt) : last_at };
}

/** Goes through every page, and stops at the first failure. */
export async function settleAll(
  settlePage: (request: LetterRequest) => Promise<Settlement>,
  request: LetterRequest,
): Promise<Total> {
  const kept = new Map<string, Settlement["kept"][number]>();
  let count = 0;
  let after: string | null | undefined;
  while (after !== null && !kept.has("failed")) {
    const page = await settlePage({ ...request, after });
    count += page.count;
    for (const each of page.kept)
      kept.set(each.result, { ...each, count: each.count + (kept.get(each.result)?.count ?? 0) });
    after = page.next;
  }
  return { count, kept: [...kept.values()] };
}
