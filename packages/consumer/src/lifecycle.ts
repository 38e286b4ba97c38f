import type { Backend, Registration } from "@drasi-agent-router/runtime";
import type { ProfileWriter } from "./admin/profile.ts";
import { type AgentContext, nameOf } from "./context.ts";
import { digest } from "./digest.ts";
import type { DecisionRecord } from "./journal/decision-record.ts";
import { enterProcess } from "./run/process-registry.ts";
import type { Runner } from "./run/runner.ts";
import { SubscriptionError } from "./subscription-error.ts";
import type { Subscriptions } from "./subscriptions/subscriptions.ts";

export interface LifecycleOptions {
  readonly context: AgentContext;
  readonly registration: Registration;
  readonly subscriptions: Subscriptions;
  readonly record: DecisionRecord;
  readonly profile: ProfileWriter;
  /** It is opened only for its admin routes, and never starts. */
  readonly isDetached: boolean;
  readonly startRunner: () => Runner;
}

type Phase =
  | { readonly is: "new" }
  | { readonly is: "started"; readonly ready: Promise<Running> }
  | { readonly is: "stopped"; readonly done: Promise<void> };

interface Running {
  stop(graceMs: number): Promise<void>;
}

const warnedBackends = new WeakSet<Backend>();

/** Once for a backend, however many agents share it. */
function warnOfLossRisks({ backend, log }: Pick<AgentContext, "backend" | "log">): void {
  if (warnedBackends.has(backend)) return;
  warnedBackends.add(backend);
  for (const { code, detail, fix } of backend.lossRisks?.() ?? []) {
    log.warn({ reason: code }, `Deliveries can be lost. ${detail} ${fix}`);
  }
}

/** An agent starts once and stops once. */
export class Lifecycle {
  readonly #options: LifecycleOptions;
  #phase: Phase = { is: "new" };
  #runner: Runner | undefined;

  constructor(options: LifecycleOptions) {
    this.#options = options;
  }

  get isReloading(): boolean {
    return this.#runner?.isReloading ?? false;
  }

  async start(): Promise<void> {
    if (this.#phase.is === "new") this.#phase = { is: "started", ready: this.#begin() };
    await this.whileRunning(async () => {});
  }

  stop(graceMs: number): Promise<void> {
    const phase = this.#phase;
    if (phase.is === "stopped") return phase.done;
    const stopRunning = (running: Running): Promise<void> => running.stop(graceMs);
    const done = phase.is === "new" ? this.#options.registration.stop() : phase.ready.then(stopRunning, () => {});
    this.#phase = { is: "stopped", done };
    return done;
  }

  async whileRunning<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#options.isDetached) return work();
    if (this.#phase.is === "started") {
      await this.#phase.ready;
      return work();
    }
    const advice = this.#phase.is === "new" ? "Call start() first." : "It has stopped; create a new one.";
    throw new SubscriptionError("not_running", `The agent is not running. ${advice}`);
  }

  /** It listens before it calls the router, since some brokers keep nothing for an inbox that nobody reads. */
  async #begin(): Promise<Running> {
    const { registration, subscriptions, record, profile, startRunner } = this.#options;
    let runner: Runner | undefined;
    try {
      await registration.start();
      warnOfLossRisks(this.#options.context);
      await profile.noteStart();
      runner = this.#runner = startRunner();
      await subscriptions.recover();
    } catch (error) {
      await registration.stop(async () => {
        await runner?.stop(0);
        await Promise.all([record.flush(), profile.noteStop()]);
      });
      throw error;
    }
    const leaveProcess = this.#enterProcess();
    const stopping = new AbortController();
    const reconciling = subscriptions.run(stopping.signal);
    return {
      stop: async (graceMs) => {
        leaveProcess();
        stopping.abort();
        const idle = Promise.all([runner.stop(graceMs), reconciling]);
        await registration.stop(async () => {
          await idle;
          await Promise.all([record.flush(), profile.noteStop()]);
        });
      },
    };
  }

  /** The record's secret tells one store from another, so that agents of one name in two stores are not confused. */
  #enterProcess(): () => void {
    const { context, record } = this.#options;
    const { isSecond, leave } = enterProcess(digest(`${context.inbox} ${record.secret}`));
    if (isSecond) {
      context.log.warn(
        { agent: nameOf(context) },
        "This agent is already running in this process, so either one's handler may get a wake. Stop the old one first.",
      );
    }
    return leave;
  }
}
