import { setImmediate } from "node:timers/promises";
import type { Client, RouterApi } from "@drasi-agent-router/admin";
import { Alarm, type Clock, describeError, freshReads, type Logger, monotonicMs } from "@drasi-agent-router/runtime";
import type { AgentFinder } from "../peers/agent-finder.ts";
import { AgentWatch } from "./agent-watch.ts";
import { RouterWatch } from "./router-watch.ts";
import { type KnownAgent, type Snapshot, snapshotOf } from "./snapshot.ts";

export interface MonitorParts {
  readonly router: Client<RouterApi>;
  readonly finder: AgentFinder;
  /** The router is in this process, so all the time that a round takes is taken from routing. */
  readonly sharesProcess: boolean;
  readonly clock: Clock;
  readonly log: Logger;
}

const pace = {
  /** Between rounds, while a console is open and while none is. */
  watchedMs: 1_000,
  unwatchedMs: 5_000,
  /** How long a console counts as open after its last request. */
  watchedForMs: 30_000,
  /** Beside a router, the rest after a round is this many times as long as the round, by how busy the process is. */
  restPerWork: { idle: 4, busy: 200 },
  restMsMax: 15_000,
  /** Beside a router, a round begins no further agent after this much CPU time. The rest have their turn in the next. */
  agentsMsMax: { usual: 25, firstPass: 500 },
  /** Up to this many agents are all read in one round, and a request that finds them older than `fewStaleMs` waits for one. */
  fewAgents: 20,
  fewStaleMs: 3_000,
  /** Otherwise, how long a round waits for its peers. One that hangs holds up no other. */
  peersMsMax: 500,
} as const;

/** Polls the router and the agents for all open consoles, so that their number makes no difference to the load. */
export class Monitor {
  readonly #parts: MonitorParts;
  readonly #router: RouterWatch;
  readonly #agents = new Map<string, AgentWatch>();
  readonly #readRouter: () => Promise<void>;
  readonly #alarm: Alarm;
  readonly #stopping = new AbortController();
  #snapshot: Snapshot;
  #askedAt = Number.NEGATIVE_INFINITY;
  #roundInFlight: Promise<void> | undefined;
  #roundEndedAt: number | undefined;
  #running: Promise<void> | undefined;

  constructor(parts: MonitorParts) {
    this.#parts = parts;
    this.#router = new RouterWatch(parts.router, parts.clock);
    this.#readRouter = freshReads(() => this.#router.read());
    this.#alarm = new Alarm(parts.clock);
    this.#snapshot = snapshotOf(this.#router, [], parts.clock.now());
  }

  start(): void {
    this.#running ??= this.#run();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#alarm.ring();
    await this.#running;
    await this.#roundInFlight;
  }

  async snapshot(): Promise<Snapshot> {
    const [wasWatched, now] = [this.#isWatched(), monotonicMs(this.#parts.clock)];
    this.#askedAt = now;
    if (!wasWatched) this.#alarm.ring();
    const endedAt = this.#roundEndedAt;
    const isStale = endedAt === undefined || (this.#agents.size <= pace.fewAgents && now - endedAt > pace.fewStaleMs);
    if (isStale && !this.#stopping.signal.aborted) await this.#round(pace.agentsMsMax.usual);
    return this.#snapshot;
  }

  /** Among a few agents, one that has started since the last round is looked for at once. */
  async agent(name: string): Promise<KnownAgent | undefined> {
    const known = (await this.snapshot()).agentsByName.get(name);
    if (known || this.#agents.size > pace.fewAgents) return known;
    // A round in flight may have listed the agents already.
    await this.#roundInFlight;
    if (!this.#stopping.signal.aborted) await this.#round(pace.agentsMsMax.usual);
    return this.#snapshot.agentsByName.get(name);
  }

  /** Reads the router and one agent out of turn, so that the next snapshot shows an action's effect. Never rejects. */
  async refresh(agent: string | null | undefined): Promise<void> {
    const watch = agent ? this.#snapshot.agentsByName.get(agent)?.watch : undefined;
    if (agent && !this.#router.fault) await this.#router.readInbox(agent);
    await Promise.all([watch?.read(), this.#router.fault ? undefined : this.#readRouter()]);
    this.#takeSnapshot();
  }

  #isWatched(): boolean {
    return monotonicMs(this.#parts.clock) - this.#askedAt < pace.watchedForMs;
  }

  async #run(): Promise<void> {
    const { clock, sharesProcess } = this.#parts;
    for (let isFirstPass = true; !this.#stopping.signal.aborted; ) {
      const spentMs = workMeter(clock);
      // The first round is short, since requests wait for it.
      await this.#round(pace.agentsMsMax[isFirstPass && this.#roundEndedAt !== undefined ? "firstPass" : "usual"]);
      const workMs = sharesProcess ? spentMs() : 0;
      // The first pass over a large file takes many rounds, and is given up to half of the process's time.
      isFirstPass &&= sharesProcess && !this.#snapshot.isComplete;
      if (isFirstPass) await this.#sleep(workMs);
      else await this.#rest(workMs);
    }
  }

  /** A round takes from routing only if routing wants the time, so an idle router's console stays fresh. */
  async #rest(workMs: number): Promise<void> {
    const [before, { idle, busy }] = [performance.eventLoopUtilization(), pace.restPerWork];
    await this.#sleep(pace.watchedMs);
    const { utilization } = performance.eventLoopUtilization(before);
    await this.#sleep(Math.min(pace.restMsMax, workMs * Math.max(idle, busy * utilization)) - pace.watchedMs);
    if (!this.#isWatched() && !this.#stopping.signal.aborted) await this.#alarm.wait(pace.unwatchedMs);
  }

  /** Only a stop cuts it short. */
  async #sleep(ms: number): Promise<void> {
    const { clock } = this.#parts;
    for (const endMs = monotonicMs(clock) + ms; monotonicMs(clock) < endMs && !this.#stopping.signal.aborted; ) {
      await this.#alarm.wait(endMs - monotonicMs(clock));
    }
  }

  /** Joins the round that is under way, if one is. Never rejects. */
  #round(agentsMsMax: number): Promise<void> {
    const { sharesProcess, clock, log } = this.#parts;
    this.#roundInFlight ??= (sharesProcess ? this.#readInTurn(agentsMsMax) : this.#readAtOnce())
      .catch((error: unknown) => {
        log.warn({ error: describeError(error) }, "The console could not look for agents. It will try again.");
      })
      .then(() => {
        [this.#roundInFlight, this.#roundEndedAt] = [undefined, monotonicMs(clock)];
        this.#takeSnapshot();
      });
    return this.#roundInFlight;
  }

  async #readInTurn(agentsMsMax: number): Promise<void> {
    const { clock } = this.#parts;
    await this.#readRouter();
    const due = await this.#dueAgents();
    const spentMs = workMeter(clock);
    for (const watch of due) {
      await watch.read();
      await setImmediate();
      if (this.#agents.size > pace.fewAgents && spentMs() > agentsMsMax) return;
    }
  }

  async #readAtOnce(): Promise<void> {
    const reads = [this.#readRouter(), ...(await this.#dueAgents()).map((watch) => watch.read())];
    const answered = new Alarm(this.#parts.clock);
    void Promise.all(reads).then(answered.ring);
    await answered.wait(pace.peersMsMax);
  }

  /** The longest unread comes first. */
  async #dueAgents(): Promise<AgentWatch[]> {
    const { finder, clock } = this.#parts;
    for (const found of await finder.find(this.#router.inboxes.keys())) {
      const watch =
        this.#agents.get(found.id) ?? new AgentWatch(found, { clientOf: () => finder.clientOf(found.id), clock });
      watch.found = found;
      this.#agents.set(found.id, watch);
    }
    return [...this.#agents.values()].filter(({ isDue }) => isDue).sort((a, b) => a.readAt - b.readAt || 0);
  }

  #takeSnapshot(): void {
    this.#snapshot = snapshotOf(this.#router, [...this.#agents.values()], this.#parts.clock.now());
  }
}

/** The clock counts time that other processes took, and CPU time counts other threads, so the lesser is nearer the truth. */
function workMeter(clock: Clock): () => number {
  const [startedMs, before] = [monotonicMs(clock), process.cpuUsage()];
  return () => {
    const { user, system } = process.cpuUsage(before);
    return Math.min(monotonicMs(clock) - startedMs, (user + system) / 1000);
  };
}
