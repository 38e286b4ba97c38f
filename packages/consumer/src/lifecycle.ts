import type { Tenancy } from "@drasi-agent-router/runtime";
import type { Subscriptions } from "./subscriptions/subscriptions.ts";
import type { AgentParts } from "./parts.ts";
import { SubscriptionError } from "./subscription-error.ts";
import { Runner } from "./run/runner.ts";

type Phase =
  | { readonly is: "new" }
  | { readonly is: "started"; readonly ready: Promise<Running> }
  | { readonly is: "stopped"; readonly done: Promise<void> };

interface Running {
  stop(graceMs: number): Promise<void>;
}

/** An agent starts once and stops once. */
export class Lifecycle {
  readonly #parts: AgentParts;
  readonly #subscriptions: Subscriptions;
  readonly #tenancy: Tenancy;
  #phase: Phase = { is: "new" };

  constructor(parts: AgentParts, subscriptions: Subscriptions, tenancy: Tenancy) {
    this.#parts = parts;
    this.#subscriptions = subscriptions;
    this.#tenancy = tenancy;
  }

  async start(): Promise<void> {
    if (this.#phase.is === "new") this.#phase = { is: "started", ready: this.#begin() };
    await this.whileRunning(async () => {});
  }

  stop(graceMs: number): Promise<void> {
    const phase = this.#phase;
    if (phase.is === "stopped") return phase.done;
    const stopRunning = (running: Running): Promise<void> => running.stop(graceMs);
    const done = phase.is === "new" ? this.#tenancy.stop() : phase.ready.then(stopRunning, () => {});
    this.#phase = { is: "stopped", done };
    return done;
  }

  async whileRunning<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#phase.is === "started") {
      await this.#phase.ready;
      return work();
    }
    const advice = this.#phase.is === "new" ? "Call start() first." : "It has stopped; create a new one.";
    throw new SubscriptionError("not_running", `The agent is not running. ${advice}`);
  }

  /** It listens before it calls the router, since some brokers keep nothing for an inbox that nobody reads. */
  async #begin(): Promise<Running> {
    const { record } = this.#parts.observer;
    let runner: Runner | undefined;
    try {
      await this.#tenancy.start();
      runner = new Runner(this.#parts);
      await this.#subscriptions.recover();
    } catch (error) {
      await this.#tenancy.stop(async () => {
        await runner?.stop(0);
        await record.flush();
      });
      throw error;
    }
    const stopping = new AbortController();
    const reconciling = this.#subscriptions.run(stopping.signal);
    return {
      stop: async (graceMs) => {
        stopping.abort();
        const idle = Promise.all([runner.stop(graceMs), reconciling]);
        await this.#tenancy.stop(async () => {
          await idle;
          await record.flush();
        });
      },
    };
  }
}
