import { type ChildProcess, fork } from "node:child_process";
import { constants, setPriority } from "node:os";
import { dirname, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Forecast } from "@drasi-agent-router/consumer/forecast";
import { CodedError } from "@drasi-agent-router/runtime";
import type { HistoryReader } from "./from-router.ts";
import type { PageMessage, ProcessMessage, StartMessage } from "./messages.ts";

export interface PoolLimits {
  readonly runningMax: number;
  readonly timeoutMs: number;
  /** With all else that a process holds, the default stays under 512 MiB. */
  readonly heapMiBMax: number;
  readonly changesMax?: number;
}

export interface RunTerms {
  /** What it rejects with, the forecast rejects with. */
  readonly readHistory: HistoryReader;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Runs each forecast in a process of its own, at a low priority, so that a server which shares its thread with a
 * router only passes pages on. A thread would not do: one that runs out of memory can take its process with it.
 */
export class ForecastPool {
  readonly #limits: PoolLimits;
  /** Each process, until it has ended. */
  readonly #running = new Map<ChildProcess, Promise<void>>();
  readonly #closed = new AbortController();

  constructor(limits: Partial<PoolLimits> = {}) {
    this.#limits = { runningMax: 2, timeoutMs: 120_000, heapMiBMax: 384, ...limits };
  }

  /** The processes that are running. */
  get pids(): number[] {
    return [...this.#running.keys()].flatMap(({ pid }) => pid ?? []);
  }

  /**
   * `request` is a `ForecastRequest` as JSON, unchecked. It settles once the process has ended, and rejects with a
   * `CodedError`: `invalid_arguments`, `busy`, `timeout`, `too_large`, `cancelled` or `failed`.
   */
  async run(request: unknown, terms: RunTerms): Promise<Forecast> {
    const { runningMax, heapMiBMax } = this.#limits;
    const signals = [this.#closed.signal, ...(terms.signal ? [terms.signal] : [])];
    if (signals.some(({ aborted }) => aborted)) throw cancelled();
    if (this.#running.size >= runningMax) {
      throw new CodedError("busy", `${runningMax} forecasts are running already. Try again when one has ended.`);
    }
    const child = startProcess(heapMiBMax);
    // One that could not be started has no exit.
    const ended = new Promise<void>((resolve) => child.on(child.pid === undefined ? "error" : "exit", () => resolve()));
    this.#running.set(child, ended);
    try {
      return await this.#resultOf(child, { request, readHistory: terms.readHistory, signals });
    } finally {
      child.kill("SIGKILL");
      await ended;
      this.#running.delete(child);
    }
  }

  /** Cancels all that are running, and any that come later. */
  async close(): Promise<void> {
    this.#closed.abort();
    await Promise.all(this.#running.values());
  }

  #resultOf(
    child: ChildProcess,
    { request, readHistory, signals }: { request: unknown; readHistory: HistoryReader; signals: AbortSignal[] },
  ): Promise<Forecast> {
    const { timeoutMs, changesMax } = this.#limits;
    let stopWatching = (): void => {};
    return new Promise<Forecast>((resolve, reject) => {
      // A send fails only if the process has ended, and its exit says why.
      const send = (message: StartMessage | PageMessage): void => void child.send(message, () => {});
      const onAbort = (): void => reject(cancelled());
      const timer = setTimeout(() => reject(timedOut(timeoutMs)), timeoutMs);
      for (const signal of signals) signal.addEventListener("abort", onAbort);
      stopWatching = () => {
        clearTimeout(timer);
        for (const signal of signals) signal.removeEventListener("abort", onAbort);
      };
      child.on("error", () => reject(new CodedError("failed", "The forecast's process could not be started.")));
      child.on("exit", (code, signal) => reject(exitError(code, signal)));
      child.on("message", (message: ProcessMessage) => {
        if (message.kind === "done") resolve(message.result);
        else if (message.kind === "failed") reject(new CodedError(message.code, message.message));
        else (async () => send({ page: await readHistory(message.request) }))().catch(reject);
      });
      send({ request, changesMax });
    }).finally(() => stopWatching());
  }
}

/** The program is beside this module, in the bundle as in the source. It gets none of our environment's secrets. */
function startProcess(heapMiBMax: number): ChildProcess {
  const own = fileURLToPath(import.meta.url);
  const loader = extname(own) === ".ts" ? ["--conditions=drasi-source", "--import=tsx"] : [];
  const child = fork(join(dirname(own), `forecast-process${extname(own)}`), {
    cwd: dirname(own),
    env: {},
    execArgv: [...loader, `--max-old-space-size=${heapMiBMax}`],
    stdio: ["ignore", "ignore", "ignore", "ipc"],
    serialization: "advanced",
  });
  try {
    if (child.pid !== undefined) setPriority(child.pid, constants.priority.PRIORITY_BELOW_NORMAL);
  } catch {
    // A sandbox may not allow it. The forecast is still off this thread.
  }
  return child;
}

const cancelled = (): CodedError => new CodedError("cancelled", "The forecast was cancelled.");

function timedOut(timeoutMs: number): CodedError {
  const advice = "Choose a shorter span, or use the forecast command, which has no such limit.";
  return new CodedError("timeout", `The forecast took over ${timeoutMs / 1_000} s. ${advice}`);
}

/** V8 aborts a process whose heap is full. */
function exitError(code: number | null, signal: NodeJS.Signals | null): CodedError {
  return signal === "SIGABRT" || code === 134
    ? new CodedError("too_large", "Too many changes would wait at once to fit in memory. Choose a shorter span.")
    : new CodedError("failed", `The forecast's process ended with ${signal ?? `code ${code}`}.`);
}
