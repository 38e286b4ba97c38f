import { AsyncLocalStorage } from "node:async_hooks";
import { describeError } from "@drasi-agent-router/runtime";
import type { GapReason, LiveChange } from "../change.ts";
import { LiveClientError } from "../client-error.ts";
import { within } from "../deadline.ts";
import type { Alert, Settings } from "../options.ts";

export interface HandlerFailures {
  readonly handler: "onAdded" | "onUpdated" | "onDeleted" | "onError" | "onGap" | "onAlert" | "schema";
  readonly queryId: string | undefined;
  /** The error's class, or its code if it is the client's own. */
  readonly type: string;
  readonly count: number;
}

type HandlerName = HandlerFailures["handler"];

const handlerOf = { added: "onAdded", updated: "onUpdated", deleted: "onDeleted" } as const;
const changeScope = new AsyncLocalStorage<true>();

/** Whether the caller is a change's handler, or something that one started. */
export const isHandlingChange = (): boolean => changeScope.getStore() === true;

/** Work that outlives the call that asked for it is no part of that call's handler. */
export const outsideHandlers = <T>(work: () => T): T => changeScope.exit(work);

/** Every call of the user's code. No method rejects. */
export class Handlers {
  readonly #settings: Settings;
  readonly #failures = new Map<string, HandlerFailures>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  failures(): HandlerFailures[] {
    return [...this.#failures.values()];
  }

  async change({ queryId, operation, data, reconstructed, templated }: LiveChange): Promise<void> {
    const name = handlerOf[operation];
    const handler = this.#settings[name];
    if (!handler) return;
    await this.guarded(name, queryId, (signal) =>
      changeScope.run(true, handler, queryId, data, { reconstructed, templated, signal }),
    );
  }

  /** For a failure of the client's own, such as a read's. */
  async error(queryId: string, error: unknown): Promise<void> {
    this.#settings.log.warn({ queryId, error: describeError(error) }, "A query could not be brought up to date.");
    await this.#tell(queryId, error);
  }

  async gap(queryId: string, reason: GapReason): Promise<void> {
    this.#settings.log.warn({ queryId, reason }, "Changes may have been missed.");
    await this.guarded("onGap", queryId, () => this.#settings.onGap?.(queryId, reason));
  }

  async alert(alert: Alert): Promise<void> {
    this.#settings.log.error({ ...alert }, "Recovery is taking longer than its budget.");
    await this.guarded("onAlert", alert.queryId, () => this.#settings.onAlert?.(alert));
  }

  /** Gives the call's result, or `undefined` once its failure has been counted, logged and told to `onError`. */
  async guarded<T>(
    handler: HandlerName,
    queryId: string | undefined,
    call: (signal: AbortSignal) => T | Promise<T>,
  ): Promise<T | undefined> {
    const { clock, limits, log } = this.#settings;
    const timeoutMs = limits.handlerTimeoutMs;
    const late = (): Error => new LiveClientError("handler_timeout", `${handler} took over ${timeoutMs} ms.`);
    try {
      return await within({ clock, timeoutMs, late }, call);
    } catch (error) {
      const type = typeOf(error);
      const key = JSON.stringify([handler, queryId, type]);
      this.#failures.set(key, { handler, queryId, type, count: (this.#failures.get(key)?.count ?? 0) + 1 });
      log.error({ handler, queryId, type }, "A handler failed.");
      if (handler !== "onError" && queryId !== undefined) await this.#tell(queryId, error);
      return undefined;
    }
  }

  async #tell(queryId: string, error: unknown): Promise<void> {
    await this.guarded("onError", queryId, () => this.#settings.onError?.(queryId, error));
  }
}

function typeOf(error: unknown): string {
  if (error instanceof LiveClientError) return error.code;
  return error instanceof Error ? error.constructor.name : typeof error;
}
