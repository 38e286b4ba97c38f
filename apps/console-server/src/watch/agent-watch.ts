import type {
  AgentApi,
  AgentStatus,
  Approval,
  Client,
  Fault,
  LetterGroup,
  WakeBucket,
} from "@drasi-agent-router/admin";
import { laneWaitOf } from "@drasi-agent-router/admin";
import { type Clock, freshReads } from "@drasi-agent-router/runtime";
import type { FoundAgent } from "../peers/agent-finder.ts";
import { faultOf, unlessMissing } from "../peers/fault.ts";
import { readLetterGroups } from "./letter-groups.ts";

export interface AgentReading {
  /** Its `lanes` are only those that wait for something. */
  readonly status: Omit<AgentStatus, "subscriptions">;
  /** Those of its active subscriptions. */
  readonly queryIds: readonly string[];
  /** When their number was last seen to change. */
  readonly subscribedAt: number;
  readonly buckets: readonly WakeBucket[];
  readonly approvals: readonly Approval[];
  readonly letterGroups: readonly LetterGroup[];
}

const approvalsReadMax = 50;
/** A budget grows back with no write to show it. */
const unchangedMsMax = 60_000;

/** What one agent last said. While it gives no answer, that is kept beside the fault. */
export class AgentWatch {
  found: FoundAgent;
  reading: AgentReading | undefined;
  fault: Fault | undefined;
  /** When the latest read began. */
  readAt: number = Number.NEGATIVE_INFINITY;
  readonly #clientOf: () => Client<AgentApi>;
  readonly #clock: Clock;
  #readStamp: string | undefined;
  #isReading = false;

  constructor(found: FoundAgent, { clientOf, clock }: { clientOf: () => Client<AgentApi>; clock: Clock }) {
    this.found = found;
    this.#clientOf = clientOf;
    this.#clock = clock;
  }

  /** Its URL, if it has never answered there. */
  get name(): string {
    return this.reading?.status.agent ?? this.found.id;
  }

  get client(): Client<AgentApi> {
    return this.#clientOf();
  }

  get isDue(): boolean {
    if (this.#isReading) return false;
    if (this.fault || this.found.stamp === undefined || this.found.stamp !== this.#readStamp) return true;
    return Boolean(this.reading?.status.lanes.length) && this.#clock.now() - this.readAt > unchangedMsMax;
  }

  /** Never rejects. */
  readonly read: () => Promise<void> = freshReads(async () => {
    [this.#isReading, this.#readStamp, this.readAt] = [true, this.found.stamp, this.#clock.now()];
    try {
      this.reading = await this.#ask();
      this.fault = undefined;
    } catch (error) {
      this.fault = faultOf(error, this.fault?.since ?? this.readAt);
    }
    this.#isReading = false;
  });

  async #ask(): Promise<AgentReading> {
    const { client, reading: last } = this;
    const { subscriptions, lanes, ...status } = await client.status();
    const queryIds = subscriptions.filter((each) => each.status === "active").map((each) => each.query_id);
    const open =
      status.approvals > 0 ? await client.approvals({ limit: approvalsReadMax }).catch(unlessMissing) : undefined;
    const hasSameLetters =
      last?.status.dead_letters === status.dead_letters && last.status.counts.dead === status.counts.dead;
    return {
      status: { ...status, lanes: lanes.filter((lane) => laneWaitOf(lane) !== undefined) },
      queryIds,
      subscribedAt: last?.queryIds.length === queryIds.length ? last.subscribedAt : this.#clock.now(),
      buckets: (await client.activity().catch(unlessMissing))?.buckets ?? [],
      approvals: open?.approvals ?? [],
      letterGroups:
        status.dead_letters === 0 ? [] : hasSameLetters ? last.letterGroups : await readLetterGroups("agent", client),
    };
  }
}
