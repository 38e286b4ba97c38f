import type {
  ChangeBucket,
  Client,
  Fault,
  LetterGroup,
  ListedInbox,
  RouterApi,
  RouterQuery,
  RouterStatus,
} from "@drasi-agent-router/admin";
import type { Clock } from "@drasi-agent-router/runtime";
import { faultOf } from "../peers/fault.ts";
import { readLetterGroups } from "./letter-groups.ts";

const inboxesPerRead = 200;

/** What the router last said. While it gives no answer, that is kept beside the fault. */
export class RouterWatch {
  fault: Fault | undefined;
  status: RouterStatus | undefined;
  queries: ReadonlyMap<string, RouterQuery> = new Map();
  buckets: readonly ChangeBucket[] = [];
  letterGroups: readonly LetterGroup[] = [];
  readonly inboxes: Map<string, ListedInbox> = new Map();
  /** Every inbox has been read since this time. */
  inboxesAsOf: number | undefined;
  readonly #client: Client<RouterApi>;
  readonly #clock: Clock;
  /** The pass over the inboxes that is under way. */
  #pass: { readonly startedAt: number; readonly after: string } | undefined;
  /** The counts of dead letters for which the groups were read. */
  #letterCounts = "";

  constructor(client: Client<RouterApi>, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
  }

  /** Reads the next page of inboxes, and all else. Never rejects. */
  async read(): Promise<void> {
    try {
      this.status = await this.#client.status({ limit: 1 });
      const { queries } = await this.#client.queries();
      this.queries = new Map(queries.map((query) => [query.query_id, query]));
      this.buckets = (await this.#client.activity()).buckets;
      await this.#readInboxes();
      await this.#readLetters(this.status);
      this.fault = undefined;
    } catch (error) {
      this.fault = faultOf(error, this.fault?.since ?? this.#clock.now());
    }
  }

  /** Out of turn, after an action. Never rejects. */
  async readInbox(agent: string): Promise<void> {
    const { inboxes = [] } = (await this.#client.inboxes({ agent }).catch(() => undefined)) ?? {};
    for (const inbox of inboxes) this.inboxes.set(inbox.agent, inbox);
  }

  async #readInboxes(): Promise<void> {
    const { startedAt, after } = this.#pass ?? { startedAt: this.#clock.now(), after: "" };
    const { inboxes, next } = await this.#client.inboxes({ after, limit: inboxesPerRead });
    for (const agent of this.inboxes.keys()) if (agent > after && agent <= (next ?? agent)) this.inboxes.delete(agent);
    for (const inbox of inboxes) this.inboxes.set(inbox.agent, inbox);
    this.#pass = next === null ? undefined : { startedAt, after: next };
    if (next === null) this.inboxesAsOf = startedAt;
  }

  async #readLetters({ packed_event_dead_letters: packed }: RouterStatus): Promise<void> {
    const held = [...this.inboxes.values()].filter((inbox) => inbox.dead_letters > 0);
    const counts = [
      packed,
      ...held.map((each) => `${each.agent} ${each.dead_letters} ${each.evicted_dead_letters}`),
    ].join();
    if (counts === this.#letterCounts) return;
    this.letterGroups = packed + held.length === 0 ? [] : await readLetterGroups("router", this.#client);
    this.#letterCounts = counts;
  }
}
