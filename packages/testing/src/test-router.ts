import { type Agent, type AgentOptions, createAgent } from "@drasi-agent-router/consumer";
import { encodeJson } from "@drasi-agent-router/contracts";
import { packChanges, readPackedEvent, resultsTopic, wrapPackedEvent } from "@drasi-agent-router/reaction";
import { createRouter, type QueryConfig, type Router } from "@drasi-agent-router/router";
import { type Backend, type Clock, CodedError, ConfigError } from "@drasi-agent-router/runtime";
import { manualClock, memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { type RunningAgent, whyNotWoken, whyWaiting } from "./diagnosis.ts";
import { readExportedEvents } from "./exported-events.ts";
import { Receipts } from "./receipts.ts";
import { Recorder, type TestWake } from "./recorder.ts";

export interface TestRouterOptions {
  /** Query IDs, or what each query's file would hold. */
  readonly queries: readonly string[] | Readonly<Record<string, QueryConfig>>;
  /** The default is `test/router`. */
  readonly routerId?: string;
  /** How long, in real time, one call of a handler is waited for. The default is 4 s. */
  readonly handlerMsMax?: number;
}

/** The router's ID and backend take the place of any that are given. */
export type TestAgentOptions<Fixed, Defaults, Ops = unknown, FixedIn = unknown, DefaultsIn = unknown> = Omit<
  AgentOptions<Fixed, Defaults, Ops, FixedIn, DefaultsIn>,
  Supplied
> &
  Partial<Pick<AgentOptions, Supplied>>;
type Supplied = "routerId" | "backend" | "subscriber";

/** An insert has only `after`, a delete only `before`, and an update both. */
export type TestChange =
  { readonly before: object; readonly after?: object } | { readonly before?: undefined; readonly after: object };

export interface TestClock extends Clock {
  /** Runs whatever falls due on the way. It waits for no handler. */
  advance(ms: number): Promise<void>;
}

export interface TestRouter {
  readonly clock: TestClock;
  /** Creates and starts a real agent. One with the `subscriber` of a stopped one takes over what that had stored. */
  startAgent<Fixed, Defaults, Ops = unknown, FixedIn = unknown, DefaultsIn = unknown>(
    options: TestAgentOptions<Fixed, Defaults, Ops, FixedIn, DefaultsIn>,
  ): Promise<Agent>;
  /** `publish`, then `settle`. Rejects, and says why, if no handler of this query woke and no wait ended. */
  emit(queryId: string, changes: TestChange | readonly TestChange[]): Promise<TestWake[]>;
  /** Sends one packed event, and leaves the clock alone. */
  publish(queryId: string, changes: TestChange | readonly TestChange[]): Promise<void>;
  /**
   * Sends the JSON Lines that `history export` wrote, stepping the clock as it went between them, and then settles.
   */
  play(exported: string, options?: { readonly withinMs?: number }): Promise<TestWake[]>;
  /**
   * Steps the clock until no running agent has a change waiting, and gives the wakes that no earlier call gave.
   * Rejects, and says why, if that takes over `withinMs` of the clock's time: by default ten minutes, and
   * the length of any outage, which it steps through. It does not wait for an open wait or approval.
   */
  settle(options?: { readonly withinMs?: number }): Promise<TestWake[]>;
  /** Stops the agents and the router. */
  stop(): Promise<void>;
}

/** The real router on a store, a broker and a clock of its own. It opens no port or file, and holds no real timer. */
export async function startTestRouter(options: TestRouterOptions): Promise<TestRouter> {
  const stage = new Stage(options);
  const { clock } = stage;
  await clock.until(stage.router.start());
  return {
    clock: {
      now: () => clock.now(),
      setTimer: (ms, call) => clock.setTimer(ms, call),
      advance: (ms) => clock.advance(ms),
    },
    startAgent: (agentOptions) => stage.startAgent(agentOptions as TestAgentOptions<unknown, unknown>),
    emit: (queryId, changes) => stage.emit(queryId, [changes].flat()),
    publish: (queryId, changes) => stage.publish(queryId, [changes].flat()),
    play: (exported, { withinMs } = {}) => stage.play(exported, withinMs),
    settle: ({ withinMs } = {}) => stage.settle(withinMs),
    stop: () => stage.stop(),
  };
}

const settleMsDefault = 600_000;
const outageStepMs = 60_000;
const defaultSubscriber = { namespace: "test", app_id: "test", agent_name: "TestAgent" };

/** A router looks for a store that has lost data every few seconds. This store loses none, and hours may be stepped through. */
function seldomPolling(backend: Backend): Backend {
  const { clock } = backend;
  const setTimer = clock.setTimer.bind(clock);
  clock.setTimer = (delayMs, callback) => setTimer(delayMs < 5_000 ? delayMs : Math.max(delayMs, 600_000), callback);
  return backend;
}

class Stage {
  readonly clock = manualClock();
  readonly router: Router;
  readonly #world = memoryWorld({ clock: this.clock });
  readonly #recorder = new Recorder(this.clock);
  readonly #receipts = new Receipts();
  readonly #agents = new Set<RunningAgent>();
  readonly #queries: Readonly<Record<string, QueryConfig>>;
  readonly #routerId: string;
  readonly #handlerMsMax: number;
  #sequence = 0;

  constructor({ queries, routerId = "test/router", handlerMsMax = 4_000 }: TestRouterOptions) {
    if (typeof queries !== "object") throw new ConfigError('startTestRouter: give queries, such as ["late-parcels"].');
    this.#queries = Array.isArray(queries)
      ? Object.fromEntries(queries.map((id) => [id, { title: id, description: id }]))
      : (queries as Record<string, QueryConfig>);
    this.#routerId = routerId;
    this.#handlerMsMax = handlerMsMax;
    const keepRows = Object.keys(this.#queries).filter((id) => this.#queries[id]?.key);
    const backend = seldomPolling(this.#world.backend());
    this.router = createRouter({ routerId, backend, queries: this.#queries, keepRows });
  }

  async startAgent<Fixed, Defaults>(options: TestAgentOptions<Fixed, Defaults>): Promise<Agent> {
    const { subscriber = defaultSubscriber } = options;
    const [name, log] = [subscriber.agent_name, recordingLogger()];
    const watchEach = <ByQuery extends object>(byQuery: ByQuery | undefined): ByQuery =>
      Object.fromEntries(
        Object.entries(byQuery ?? {}).map(([queryId, each]) => [queryId, this.#recorder.watch(name, each)]),
      ) as ByQuery;
    const backend = this.#world.backend({ router: (call) => this.router.callTool(call.tool, call.arguments) });
    const agent = createAgent<Fixed, Defaults>({
      log,
      ...this.#recorder.watch(name, options),
      subscriptions: watchEach(options.subscriptions),
      queries: watchEach(options.queries),
      subscriber,
      routerId: this.#routerId,
      backend: this.#receipts.watch(backend),
    });
    // The clock is not stepped: a start may load a module from disk, and time would run on meanwhile.
    await agent.start();
    const running = { name, agent, log };
    this.#agents.add(running);
    const plain = { ...agent };
    agent.subscribe = (queryId, wanted) => plain.subscribe(queryId, this.#recorder.watch(name, wanted));
    agent.stop = (terms) => {
      this.#agents.delete(running);
      return this.clock.until(plain.stop(terms), { withinMs: settleMsDefault + (terms?.graceMs ?? 0) });
    };
    return agent;
  }

  async publish(queryId: string, changes: readonly TestChange[]): Promise<void> {
    this.#requireQuery(queryId);
    if (changes.length === 0 || changes.some((change) => !change?.before && !change?.after)) {
      throw new ConfigError("Give a change as { after: row }, { before: row } or both, or a list of those.");
    }
    const text = (row: object | undefined): string | undefined => (row ? encodeJson(row) : undefined);
    const json = packChanges({
      queryId,
      sequence: ++this.#sequence,
      sourceTimeMs: this.clock.now(),
      changes: changes.map(({ before, after }) => ({ before: text(before), after: text(after) })),
    });
    const message = wrapPackedEvent({ id: `${this.#sequence}`, queryId, json });
    const event = readPackedEvent(Buffer.from(message), queryId);
    if (event.kind === "refused") throw new ConfigError(`The router would drop these changes: ${event.detail}`);
    await this.#send(queryId, message);
  }

  async play(exported: string, withinMs: number | undefined): Promise<TestWake[]> {
    const events = readExportedEvents(exported);
    for (const { queryId } of events) this.#requireQuery(queryId);
    const shiftMs = this.clock.now() - (events.find(({ at }) => at !== undefined)?.at ?? 0);
    for (const { queryId, at = Number.NEGATIVE_INFINITY, message } of events) {
      while (this.clock.now() < at + shiftMs) {
        await this.#recorder.idle(this.#handlerMsMax);
        await this.#stepClock(at + shiftMs, true);
      }
      await this.#send(queryId, message);
    }
    return this.settle(withinMs);
  }

  async #send(queryId: string, message: string): Promise<void> {
    await this.#world.publisher.publish(resultsTopic(queryId), message, { timeoutMs: settleMsDefault });
    await this.clock.settle();
  }

  #requireQuery(queryId: string): void {
    if (Object.hasOwn(this.#queries, queryId)) return;
    const known = JSON.stringify(Object.keys(this.#queries));
    throw new ConfigError(`The test router has no query ${JSON.stringify(queryId)}. It has ${known}.`);
  }

  async emit(queryId: string, changes: readonly TestChange[]): Promise<TestWake[]> {
    const agents = [...this.#agents];
    const statuses = await Promise.all(agents.map(({ agent }) => agent.status()));
    const earlier = this.#recorder.wakes.length;
    await this.publish(queryId, changes);
    const wakes = await this.settle(undefined);
    if (wakes.slice(earlier).some((wake) => wake.queryId === queryId || wake.outcome)) return wakes;
    const operations = changes.map(({ before, after }) => (before && after ? "u" : after ? "i" : "d"));
    const reasons = await Promise.all(
      agents.map((each, index) => whyNotWoken(each, { queryId, operations, before: statuses[index]?.counts })),
    );
    throw new CodedError(
      "no_wake",
      `Waited for a wake of ${JSON.stringify(queryId)}, and none came. ` +
        `${reasons.join(" ") || "No agent is running: call startAgent()."} To expect no wake, use publish() and settle().`,
    );
  }

  async settle(givenMs: number | undefined): Promise<TestWake[]> {
    const withinMs = givenMs ?? settleMsDefault;
    for (let deadline = this.clock.now() + withinMs; ; ) {
      await this.#recorder.idle(this.#handlerMsMax);
      const agents = await Promise.all(
        [...this.#agents].map(async ({ agent }) => ({
          agent,
          replays: await agent.replays(),
          ...(await agent.status()),
        })),
      );
      const busy = agents.filter(
        ({ agent, waiting, lanes, replays }) =>
          waiting > 0 ||
          replays.some(({ state }) => state === "running") ||
          lanes.some(({ cause }) => cause === "loading_rows") ||
          this.#isBrokerHolding(agent),
      );
      if (busy.length === 0) return this.#recorder.take();
      const isInOutage = busy.some(({ paused, lanes }) => !paused && lanes.some(({ state }) => state === "outage"));
      if (isInOutage && givenMs === undefined) deadline = this.clock.now() + withinMs;
      if (this.clock.now() >= deadline) throw await this.#stillWaiting(withinMs);
      await this.#stepClock(isInOutage ? Math.min(deadline, this.clock.now() + outageStepMs) : deadline, isInOutage);
    }
  }

  /** Goes to the next timer. An outage has hours of timers, so there it goes on until a handler is called. */
  async #stepClock(limit: number, untilWake: boolean): Promise<void> {
    const [wakes, withinMs] = [this.#recorder.wakes.length, limit - this.clock.now()];
    let looks = 0;
    const isFarEnough = (): boolean =>
      this.clock.now() >= limit || this.#recorder.wakes.length > wakes || (!untilWake && looks++ > 0);
    // The clock steps from timer to timer, so this makes it stop at the limit.
    const cancel = this.clock.setTimer(withinMs, () => {});
    await this.clock.until(isFarEnough, { withinMs }).finally(cancel);
  }

  async stop(): Promise<void> {
    for (const { agent } of this.#agents) await agent.stop({ graceMs: 0 });
    await this.clock.until(this.router.stop());
  }

  #isBrokerHolding({ inbox }: Agent): boolean {
    return this.#receipts.count(inbox) < this.#world.messages(inbox).length;
  }

  async #stillWaiting(withinMs: number): Promise<CodedError> {
    const { wakes } = this.#recorder;
    const reasons = await Promise.all([...this.#agents].map((each) => whyWaiting(each, wakes)));
    return new CodedError(
      "still_waiting",
      `Waited ${withinMs} ms of the clock's time for every change to be finished. ${reasons.flat().join(" ") || "The broker still holds some."} ` +
        "To wait longer, use publish() and settle({ withinMs }).",
    );
  }
}
