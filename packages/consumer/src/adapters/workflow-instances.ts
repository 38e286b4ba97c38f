import { type DaprWorkflowClient, WorkflowRuntimeStatus } from "@dapr/dapr";
import { type Clock, CodedError, describeError, type Logger, sleep } from "@drasi-agent-router/runtime";

export type WorkflowClient = Pick<DaprWorkflowClient, "getWorkflowState" | "scheduleNewWorkflow" | "terminateWorkflow">;

/** `terminated` is by someone else, and `timed_out` by us. */
export type WorkflowEnd = "completed" | "failed" | "terminated" | "timed_out";

export interface InstanceParts {
  readonly client: WorkflowClient;
  readonly workflow: string;
  readonly pollMs: number;
  readonly callTimeoutMs: number;
  readonly clock: Clock;
  readonly log: Logger;
}

/** Its `status` marks it as an outage, and no fault of the wake's changes. */
class SidecarError extends CodedError<"unavailable"> {
  readonly status = 503;
}

/** Stored as a workflow's output, so that any replica can tell our termination from an operator's. */
const timeoutMark = "drasi-agent-router:timeout";
const firstPollMs = 50;

/**
 * Starts each instance once, and follows it by polling: the SDK's own wait cannot be cancelled, and logs a failure's
 * text, which may quote a row.
 */
export class WorkflowInstances {
  readonly #parts: InstanceParts;
  /** Starts that the sidecar has yet to answer. One that landed after a second start had finished would run again. */
  readonly #starting = new Set<string>();

  constructor(parts: InstanceParts) {
    this.#parts = parts;
  }

  /** Starts the instance unless it exists. Gives its end, or nothing if the signal aborts first. */
  run(id: string, input: string, signal: AbortSignal): Promise<WorkflowEnd | undefined> {
    const { client, workflow } = this.#parts;
    return this.#poll(id, signal, async () => {
      const mayStart = !this.#starting.has(id);
      const state = await this.#look(id, signal);
      if (state === "running") return undefined;
      if (state !== "absent") return state;
      if (!mayStart || signal.aborted) return undefined;
      const start = client.scheduleNewWorkflow(workflow, input, id).finally(() => this.#starting.delete(id));
      this.#starting.add(id);
      await this.#bounded(start, signal);
      return undefined;
    });
  }

  /**
   * Terminates the instance. Gives its end, which may be one that came first, or nothing if none is seen in time.
   * Throws a `SidecarError` if the sidecar cannot even say how the instance stands.
   */
  async timeOut(id: string): Promise<WorkflowEnd | undefined> {
    const { client, clock, callTimeoutMs } = this.#parts;
    const deadline = new AbortController();
    const cancel = clock.setTimer(callTimeoutMs, () => deadline.abort());
    let isAsked = false;
    let hasAnswered = false;
    const end = await this.#poll(id, deadline.signal, async () => {
      const state = await this.#look(id, deadline.signal);
      hasAnswered = true;
      if (state !== "running" && state !== "absent") return state;
      if (state === "running" && !isAsked) {
        await this.#bounded(client.terminateWorkflow(id, timeoutMark), deadline.signal);
        isAsked = true;
      }
      return undefined;
    }).finally(cancel);
    if (!hasAnswered) throw new SidecarError("unavailable", "The Dapr sidecar did not say how the workflow stands.");
    return end;
  }

  /** A failed call says nothing of the workflow, so it does not end the wake, which would free its place. */
  async #poll(
    id: string,
    signal: AbortSignal,
    step: () => Promise<WorkflowEnd | undefined>,
  ): Promise<WorkflowEnd | undefined> {
    const { clock, log, pollMs, workflow } = this.#parts;
    let hasWarned = false;
    for (let waitMs = firstPollMs; !signal.aborted; waitMs = Math.min(waitMs * 2, pollMs)) {
      try {
        const end = await step();
        if (end) return end;
      } catch (error) {
        if (!hasWarned && !signal.aborted) {
          log.warn(
            { workflow, idempotencyKey: id, error: describeError(error), code: Object(error).code },
            "A workflow call failed. Will try again. Does the sidecar have placement and an actor state store?",
          );
        }
        hasWarned = true;
      }
      await sleep(clock, Math.min(waitMs, pollMs), signal);
    }
    return undefined;
  }

  async #look(id: string, signal: AbortSignal): Promise<WorkflowEnd | "running" | "absent"> {
    const state = await this.#bounded(this.#parts.client.getWorkflowState(id, true), signal).catch((error: unknown) => {
      // Dapr 1.14 reports an unknown ID as a failure, with no code of its own.
      if (String(error).endsWith("no such instance exists")) return undefined;
      throw error;
    });
    switch (state?.runtimeStatus) {
      case undefined:
        return "absent";
      case WorkflowRuntimeStatus.COMPLETED:
        return "completed";
      case WorkflowRuntimeStatus.FAILED:
        return "failed";
      case WorkflowRuntimeStatus.TERMINATED:
        return state.serializedOutput === JSON.stringify(timeoutMark) ? "timed_out" : "terminated";
      default:
        return "running";
    }
  }

  /** The SDK's calls have no deadline and take no signal. */
  #bounded<Result>(call: Promise<Result>, signal: AbortSignal): Promise<Result> {
    const { clock, callTimeoutMs } = this.#parts;
    const answered = new AbortController();
    const late = sleep(clock, callTimeoutMs, AbortSignal.any([signal, answered.signal])).then(() => {
      throw new CodedError("timeout", `The sidecar did not answer in ${callTimeoutMs} ms.`);
    });
    return Promise.race([call, late]).finally(() => answered.abort());
  }
}
