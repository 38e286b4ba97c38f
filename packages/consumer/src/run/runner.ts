import { backoffMs, describeError, Lease, LeaseLost, randomToken, sleep } from "@drasi-agent-router/runtime";
import type { Journal } from "../journal/journal.ts";
import type { AgentParts } from "../parts.ts";
import { Shift } from "../wakes/shift.ts";

/** How soon what another replica did is noticed. */
const pollMs = 500;
/** How soon its change to an intent is. */
const idleMsMax = 5_000;
const faultBackoff = { initialMs: 100, maxMs: 5_000 };
/** How long a handler has to notice its aborted signal when the agent stops. */
const abandonAfterMs = 2_000;

/** Runs wakes from the journal whenever this replica can hold it, and stands by while another does. */
export class Runner {
  readonly #parts: AgentParts;
  readonly #holder: string;
  readonly #noNewWakes = new AbortController();
  readonly #interrupt = new AbortController();
  readonly #abandon = new AbortController();
  readonly #stopped: Promise<void>;
  #faults = 0;

  constructor(parts: AgentParts) {
    this.#parts = parts;
    this.#holder = randomToken(parts.context.backend.random);
    this.#stopped = this.#run();
  }

  /** Lets running wakes finish for `graceMs`, then aborts them. They run again, with no attempt used. */
  async stop(graceMs: number): Promise<void> {
    const { clock } = this.#parts.context.backend;
    this.#noNewWakes.abort();
    this.#parts.alarm.ring();
    const cancels = [
      clock.setTimer(graceMs, () => this.#interrupt.abort()),
      clock.setTimer(graceMs + abandonAfterMs, () => this.#abandon.abort()),
    ];
    await this.#stopped;
    for (const cancel of cancels) cancel();
  }

  async #run(): Promise<void> {
    const { journal, settings, context } = this.#parts;
    const noNewWakes = this.#noNewWakes.signal;
    const stopping = { noNewWakes, interrupt: this.#interrupt.signal, abandon: this.#abandon.signal };
    const terms = { holder: this.#holder, durationMs: settings.leaseMs, stopping: stopping.interrupt };
    while (!noNewWakes.aborted) {
      try {
        const lease = await Lease.take(journal, terms);
        if (lease) await this.#work(new Shift(this.#parts, lease, stopping));
        else await sleep(context.backend.clock, pollMs, noNewWakes);
      } catch (error) {
        if (!(error instanceof LeaseLost)) await this.#backOff(error);
      }
    }
  }

  async #work(shift: Shift): Promise<void> {
    try {
      await shift.begin();
      while (!shift.isOver) {
        const seen = this.#parts.journal.latest;
        const plan = await shift.look().catch((error: unknown) => this.#backOff(error));
        if (!plan) continue;
        this.#faults = 0;
        if (plan.isEmpty) await this.#idle(plan.nextAt, seen).catch((error: unknown) => this.#backOff(error));
        else if (!shift.isOver) await shift.carryOut(plan);
      }
    } finally {
      await shift.end();
    }
  }

  /** Waits for the time, for something to happen in this process, or for another replica to admit, pause or resume. */
  async #idle(nextAt: number, { appended, state }: Journal["latest"]): Promise<void> {
    const { journal, alarm, context } = this.#parts;
    const { clock } = context.backend;
    const until = Math.min(nextAt, clock.now() + idleMsMax);
    while (!(await alarm.wait(Math.min(pollMs, until - clock.now()))) && clock.now() < until) {
      const latest = await journal.refresh();
      if (latest.appended !== appended || latest.state.isPaused !== state.isPaused) return;
    }
  }

  async #backOff(error: unknown): Promise<void> {
    const { backend, log } = this.#parts.context;
    log.error({ error: describeError(error) }, "Cannot run wakes just now. Will try again.");
    await sleep(backend.clock, backoffMs(faultBackoff, ++this.#faults, backend.random), this.#noNewWakes.signal);
  }
}
