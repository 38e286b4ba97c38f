import { backoffMs, describeError, LeaseLost, monotonicMs, randomToken, sleep } from "@drasi-agent-router/runtime";
import { hasNews } from "../journal/journal.ts";
import { limits } from "../limits.ts";
import { KeyCaps } from "../schedule/key-caps.ts";
import { LaneReporter } from "./lane-reporter.ts";
import { LeaseSession, type SessionOptions } from "./lease-session.ts";
import { Screener } from "./screener.ts";

export type RunnerOptions = Omit<SessionOptions, "keyCaps" | "reporter" | "screener"> & {
  /** Loops that run in every replica until the agent stops. None rejects. */
  readonly loops: readonly { run(stopping: AbortSignal): Promise<void> }[];
};

const faultBackoff = { initialMs: 100, maxMs: 5_000 };
/** How long a handler has to notice its aborted signal when the agent stops. */
const abandonAfterMs = 2_000;
/** With changes that cannot run yet, it looks at least this often, in case a replica that would have has died. */
const restMsMax = 60_000;

/** Takes the journal's lease whenever there is work and no other replica has it, and runs the loops that need no lease. */
export class Runner {
  readonly #options: SessionOptions;
  readonly #holder: string;
  readonly #noNewWakes = new AbortController();
  readonly #interrupt = new AbortController();
  readonly #abandon = new AbortController();
  readonly #stopped: Promise<unknown>;
  #upSinceMs: number;
  #rollbacksSeen = 0;
  #isBroken = false;

  /** Starts at once. */
  constructor(options: RunnerOptions) {
    const { log, backend } = options.context;
    const reporter = new LaneReporter(log, options.settings.retry);
    this.#options = { ...options, keyCaps: new KeyCaps(), reporter, screener: new Screener(log) };
    this.#holder = randomToken(backend.random);
    this.#upSinceMs = monotonicMs(backend.clock);
    const { signal } = this.#noNewWakes;
    this.#stopped = Promise.all([this.#run(), ...options.loops.map((loop) => loop.run(signal))]);
  }

  /** What it had in memory was found to be wrong, and it has yet to start afresh. */
  get isReloading(): boolean {
    return this.#isBroken || this.#options.journal.rollbacks !== this.#rollbacksSeen;
  }

  /** Lets running wakes finish for `graceMs`, then aborts them. They run again, with no attempt used. */
  async stop(graceMs: number): Promise<void> {
    const { clock } = this.#options.context.backend;
    this.#noNewWakes.abort();
    this.#options.alarm.ring();
    const cancels = [
      clock.setTimer(graceMs, () => this.#interrupt.abort()),
      clock.setTimer(graceMs + abandonAfterMs, () => this.#abandon.abort()),
    ];
    await this.#stopped;
    for (const cancel of cancels) cancel();
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#noNewWakes.signal.aborted; ) {
      try {
        this.#noticeRollback();
        const restMs = this.#options.journal.snapshot.entries > 0 ? await this.#work() : Number.POSITIVE_INFINITY;
        failures = 0;
        if (restMs > 0) await this.#rest(restMs);
      } catch (error) {
        if (error instanceof LeaseLost) continue;
        this.#isBroken = (error as { code?: string }).code === "broken_invariant";
        await this.#backOff(error, ++failures);
        this.#isBroken = false;
      }
    }
  }

  /** Resolves with how long there is nothing to do. */
  async #work(): Promise<number> {
    const { journal, settings, context } = this.#options;
    const { clock } = context.backend;
    const noNewWakes = this.#noNewWakes.signal;
    const stopping = { noNewWakes, interrupt: this.#interrupt.signal, abandon: this.#abandon.signal };
    const lease = await journal.takeLease({
      holder: this.#holder,
      durationMs: settings.leaseMs,
      stopping: stopping.interrupt,
    });
    if (!lease) return sleep(clock, limits.peerPollMs, noNewWakes).then(() => 0);
    if (lease.isTakeover) this.#upSinceMs = monotonicMs(clock);
    const backOff = (error: unknown, failures: number): Promise<void> => this.#backOff(error, failures);
    return new LeaseSession(this.#options, { lease, stopping, upSinceMs: this.#upSinceMs, backOff }).run();
  }

  /** Waits without the lease. A replica that admits a change runs it, so this looks only for the work of a dead one. */
  async #rest(restMs: number): Promise<void> {
    const { journal, alarm, settings, context } = this.#options;
    const { clock } = context.backend;
    const seen = journal.snapshot;
    const untilMs = monotonicMs(clock) + (seen.entries > 0 ? Math.min(restMs, restMsMax) : restMs);
    const pollMs = Math.min(settings.leaseMs, limits.idlePollMsMax);
    while (!this.#noNewWakes.signal.aborted && !this.isReloading) {
      const leftMs = Math.ceil(untilMs - monotonicMs(clock));
      if ((await alarm.wait(Math.min(pollMs, leftMs))) || leftMs <= pollMs) return;
      const fresh = await journal.refresh();
      if (hasNews(seen, fresh) || fresh.state.calls !== seen.state.calls) return;
    }
  }

  #noticeRollback(): void {
    const { journal, keyCaps, context } = this.#options;
    if (journal.rollbacks === this.#rollbacksSeen) return;
    this.#rollbacksSeen = journal.rollbacks;
    keyCaps.clear();
    context.log.error(
      { reason: "store_rollback", document: "agent's journal" },
      "The state store has gone back in time, or was emptied. The journal is read again, and may lack changes that it had.",
    );
  }

  async #backOff(error: unknown, failures: number): Promise<void> {
    const { backend, log } = this.#options.context;
    log.error({ error: describeError(error) }, "Cannot run wakes just now. Will try again.");
    await sleep(backend.clock, backoffMs(faultBackoff, failures, backend.random), this.#noNewWakes.signal);
  }
}
