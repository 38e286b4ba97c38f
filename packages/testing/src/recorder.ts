import type { AgentWake, Resume } from "@drasi-agent-router/consumer";
import { CodedError, sleep, systemClock } from "@drasi-agent-router/runtime";
import type { ManualClock } from "@drasi-agent-router/runtime/testing";

/** One call of a handler. That of `onResume` has an `outcome`, and what goes with it. */
export interface TestWake
  extends Omit<AgentWake, "report" | "wait" | "askApproval">,
    Partial<Pick<Resume, "id" | "outcome" | "note" | "action" | "by">> {
  readonly agentName: string;
  /** When it began, by the test's clock. */
  readonly at: number;
  /** What the handler threw, if it threw. */
  error?: unknown;
}

type Handler = (wake: AgentWake | Resume) => unknown;

/** Sees every call of every handler. */
export class Recorder {
  readonly #clock: ManualClock;
  readonly #running = new Map<TestWake, Promise<unknown>>();
  readonly #wakes: TestWake[] = [];

  constructor(clock: ManualClock) {
    this.#clock = clock;
  }

  /** A copy of the options whose handlers are recorded. Bad options pass through, for the agent to refuse. */
  watch<Options>(agentName: string, options: Options): Options {
    let watched = options;
    for (const name of ["onWake", "onResume"] as const) {
      const handler = (options as Partial<Record<typeof name, Handler>> | undefined)?.[name];
      if (typeof handler === "function") watched = { ...watched, [name]: this.#recording(agentName, handler) };
    }
    return watched;
  }

  #recording(agentName: string, handler: Handler): Handler {
    return (wake) => {
      const record: TestWake = { ...wake, agentName, at: this.#clock.now() };
      const call = (async () => handler(wake))();
      const ended = call.catch((error: unknown) => (record.error = error)).then(() => this.#running.delete(record));
      this.#wakes.push(record);
      this.#running.set(record, ended);
      return call;
    };
  }

  /** The wakes since the last `take`. */
  get wakes(): readonly TestWake[] {
    return this.#wakes;
  }

  take(): TestWake[] {
    return this.#wakes.splice(0);
  }

  /**
   * Waits in real time, since a handler may do real I/O and would time out at once if the clock ran on. One whose
   * signal has aborted is not waited for.
   */
  async idle(realMsMax: number): Promise<void> {
    for (;;) {
      await this.#clock.settle();
      const [wake, ended] = [...this.#running].find(([{ signal }]) => !signal.aborted) ?? [];
      if (!wake) return;
      const waiting = new AbortController();
      const hasEnded = await Promise.race([ended, sleep(systemClock, realMsMax, waiting.signal)]);
      waiting.abort();
      if (hasEnded) continue;
      throw new CodedError(
        "handler_stuck",
        `Waited ${realMsMax} ms of real time for the handler of ${wake.agentName} to finish a wake of ` +
          `${JSON.stringify(wake.queryId)}. The clock stands still while a handler runs. If it is slow, raise ` +
          "handlerMsMax. If it waits for the clock or for its signal, use publish() and then clock.advance().",
      );
    }
  }
}
