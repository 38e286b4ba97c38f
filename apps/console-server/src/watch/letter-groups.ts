import { type AgentApi, type Client, type Keeper, type LetterGroup, letterTitleOf } from "@drasi-agent-router/admin";

const lettersCountedMax = 1_000;

/** One page of a keeper's dead letters, by recipient, query and reason. */
export async function readLetterGroups(
  keeper: Keeper,
  client: Pick<Client<AgentApi>, "listLetters">,
): Promise<LetterGroup[]> {
  const { dead_letters: letters, next } = await client.listLetters({ limit: lettersCountedMax });
  const groups = new Map<string, LetterGroup>();
  for (const { agent, query_id, reason, detail, at } of letters) {
    const key = JSON.stringify([agent, query_id, reason]);
    const { count = 0, first_at = at, last_at = at } = groups.get(key) ?? {};
    groups.set(key, {
      keeper,
      agent,
      query_id,
      reason,
      title: letterTitleOf(reason),
      detail,
      count: count + 1,
      is_partial: next !== null,
      first_at: Math.min(first_at, at),
      last_at: Math.max(last_at, at),
    });
  }
  return [...groups.values()];
}
