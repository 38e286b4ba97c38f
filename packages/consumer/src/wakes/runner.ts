import { backoffMs, describeError, Lease, LeaseLost, randomToken, sleep } from "@drasi-agent-router/runtime";
import { isEmpty } from "./plan.ts";
import { pollMs, Shift, type ShiftParts } from "./shift.ts";

const faultBackoff = { initialMs: 100, maxMs: 5_000 };
/** How long a handler has to notice its aborted signal when the agent stops. */
const abandonAfterMs = 2_000;

/** Runs wakes from the journal whenever this replica can hold it, and stands by while another does. */
export class Runner {
  readonly #parts: ShiftParts;
  readonly #holder: string;
  readonly #noNewWakes = new AbortController();
  readonly #interrupt = new AbortController();
  readonly #abandon = new AbortController();
  readonly #stopped: Promise<void>;
  #faults = 0;

  constructor(parts: ShiftParts) {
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
    const { journal, alarm, context } = this.#parts;
    const { clock } = context.backend;
    try {
      await shift.begin();
      let readAt = clock.now();
      while (!shift.isOver) {
        let next: Awaited<ReturnType<Shift["look"]>>;
        try {
          if (clock.now() - readAt >= pollMs) {
            await journal.refresh();
            readAt = clock.now();
          }
          next = await shift.look();
          this.#faults = 0;
        } catch (error) {
          await this.#backOff(error);
          continue;
        }
        if (isEmpty(next.plan)) await alarm.wait(Math.min(next.plan.nextAt, readAt + pollMs) - clock.now());
        else if (!shift.isOver) await shift.carryOut(next.plan, next.intents);
      }
    } finally {
      await shift.end();
    }
  }

  async #backOff(error: unknown): Promise<void> {
    const { backend, log } = this.#parts.context;
    log.error({ error: describeError(error) }, "Cannot run wakes just now. Will try again.");
    await sleep(backend.clock, backoffMs(faultBackoff, ++this.#faults, backend.random), this.#noNewWakes.signal);
  }
}
