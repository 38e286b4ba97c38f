import { ContractError, decodeJson, encodeJson, type Row } from "@drasi-agent-router/contracts";
import { ConfigError, describeIssue, type Logger, systemClock } from "@drasi-agent-router/runtime";
import { pino } from "pino";
import { z } from "zod";
import { GiveUp } from "../run/verdicts.ts";
import type { Wake, WakeHandler } from "../wake.ts";
import { type WorkflowClient, WorkflowInstances } from "./workflow-instances.ts";

export interface WorkflowOptions {
  /** A `DaprWorkflowClient` from `@dapr/dapr`. It is yours to stop. */
  readonly client: WorkflowClient;
  /** The name under which the workflow is registered. */
  readonly workflow: string;
  /** The longest wait between two looks at a running workflow. */
  readonly pollMs?: number;
  /** How long one call to the sidecar may take. */
  readonly callTimeoutMs?: number;
  /** The default writes warnings to standard error. */
  readonly log?: Logger;
}

/** What a workflow is told of its wake. `idempotencyKey` is also its instance ID. */
export type WorkflowWake<R = Row> = Omit<Wake<R>, "attempt" | "signal" | "traceparent">;

const optionsSchema = z.strictObject({
  client: z.custom<WorkflowClient>((value) => "scheduleNewWorkflow" in Object(value), "must be a DaprWorkflowClient"),
  workflow: z.string().min(1),
  pollMs: z.int().min(1).default(1_000),
  callTimeoutMs: z.int().min(1).default(10_000),
  log: z.custom<Logger>().default(() => pino({ level: "warn", base: null }, process.stderr)),
});

/** Under a sidecar's default of 4 MiB for one message, which must also hold the workflow's history. */
const inputBytesMax = 2 * 1024 * 1024;

/** Makes an `onWake` that runs each wake as one workflow, and ends when the workflow does. */
export function workflowHandler(options: WorkflowOptions): WakeHandler<unknown> {
  const { data, error } = optionsSchema.safeParse(options);
  if (error) throw new ConfigError(`workflowHandler: ${describeIssue(error)}`);
  const instances = new WorkflowInstances({ ...data, clock: systemClock });
  return async ({ signal, routerId, queryId, changes, instructions, idempotencyKey: id }) => {
    const input = inputOf({ routerId, queryId, changes, instructions, idempotencyKey: id });
    let end = await instances.run(id, input, signal);
    // Left running, it would go on beside the wakes that take its place. Any other abort leaves it to be joined.
    if (!end && signal.reason?.name === "TimeoutError") end = await instances.timeOut(id);
    if (!end) throw signal.reason;
    if (end === "failed") throw new GiveUp(`The workflow ${id} failed.`);
    if (end === "timed_out") throw new GiveUp(`The workflow ${id} ran past timeoutMs, and was terminated.`);
  };
}

/** Reads a workflow's input, with every digit of its rows. A `Date` that a schema made is ISO 8601 text here. */
export function readWorkflowInput<R = Row>(input: string): WorkflowWake<R> {
  return decodeJson(input) as unknown as WorkflowWake<R>;
}

/** A string, because the SDK would round large numbers in an object. */
function inputOf(wake: WorkflowWake<unknown>): string {
  let input: string;
  try {
    input = encodeJson(wake);
  } catch (error) {
    const fault = error instanceof ContractError ? ` ${error.message}` : "";
    throw new GiveUp(`A workflow's input must be JSON. Does the subscription's schema make a class?${fault}`);
  }
  if (Buffer.byteLength(JSON.stringify(input)) <= inputBytesMax) return input;
  throw new GiveUp(`A workflow's input is at most ${inputBytesMax} bytes.`);
}
