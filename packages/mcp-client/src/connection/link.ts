import { backoffMs, sleep } from "@drasi-agent-router/runtime";
import { hasCode, LiveClientError } from "../client-error.ts";
import { within } from "../deadline.ts";
import type { Alert, Settings } from "../options.ts";
import { RecoveryBudget } from "../recovery-budget.ts";
import { type LiveQuery, Session } from "./session.ts";

type LinkState =
  | { readonly status: "new" } // Left by `start`.
  | { readonly status: "connecting"; readonly session: Session; readonly cause?: LiveClientError | undefined } // Left when the attempt ends.
  | { readonly status: "connected"; readonly session: Session } // Left when the session ends.
  | { readonly status: "waiting"; readonly cause: LiveClientError } // Left when the backoff ends.
  | { readonly status: "closed" };

export type LinkStatus = LinkState["status"];

export interface LinkListener {
  onConnected(session: Session): void;
  onDisconnected(): void;
  onEvent(data: string): void;
  onAlert(alert: Alert): void;
}

/** Keeps one session open, for as long as it takes. */
export class Link {
  readonly #settings: Settings;
  readonly #listener: LinkListener;
  readonly #budget: RecoveryBudget;
  readonly #closing = new AbortController();
  /** Called at each change of state. */
  readonly #waiters = new Set<() => void>();
  #state: LinkState = { status: "new" };
  #uris = new Map<string, string>();
  #running: Promise<void> | undefined;

  constructor(settings: Settings, listener: LinkListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#budget = new RecoveryBudget(settings.clock, settings.limits.recoveryBudgetMs, (sinceMs) =>
      listener.onAlert({ sinceMs }),
    );
  }

  get status(): LinkStatus {
    return this.#state.status;
  }

  start(): void {
    if (this.#state.status === "new") this.#running = this.#run();
  }

  async close(): Promise<void> {
    const state = this.#state;
    this.#enter({ status: "closed" });
    this.#closing.abort();
    if ("session" in state) state.session.end(notRunning());
    await this.#running;
  }

  /** The URI to ask for: a query may be newer than the last list. */
  async resolve(session: Session, queryId: string): Promise<string> {
    if (!this.#uris.has(queryId)) await this.discover(session);
    const uri = this.#uris.get(queryId);
    if (uri) return uri;
    throw new LiveClientError("unknown_query", "The server has no such query, or none that this client may see.");
  }

  async discover(session: Session): Promise<LiveQuery[]> {
    const queries = await session.list();
    this.#uris = new Map(queries.map(({ id, uri }) => [id, uri]));
    return queries;
  }

  /** Waits for a session, and starts the work again if that one ends under it, all within one deadline. */
  request<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const { clock, limits } = this.#settings;
    const late = (): Error => {
      const cause = "cause" in this.#state ? this.#state.cause : undefined;
      const message = `No answer came in ${limits.requestTimeoutMs} ms. ${cause?.message ?? ""}`.trim();
      return new LiveClientError("timeout", message, cause);
    };
    return within({ clock, timeoutMs: limits.requestTimeoutMs, late }, async (signal) => {
      for (let hasWaited = false; ; hasWaited = true) {
        signal.throwIfAborted();
        const state = this.#state;
        if (state.status === "new" || state.status === "closed") throw notRunning();
        if (state.status === "waiting" && hasWaited && hasCode(state.cause, "unauthorized", "unsupported"))
          throw state.cause;
        if (state.status === "connected" && !state.session.hasEnded) {
          try {
            return await work(state.session);
          } catch (error) {
            if (!state.session.hasEnded) throw error;
          }
        }
        if (state === this.#state) await this.#nextState(signal);
      }
    });
  }

  #nextState(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiters.delete(wake);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      this.#waiters.add(wake);
      signal.addEventListener("abort", wake);
    });
  }

  #enter(state: LinkState): void {
    if (this.#state.status === "closed") return;
    this.#state = state;
    if (state.status === "connected" || state.status === "closed") this.#budget.end();
    else this.#budget.begin();
    for (const wake of this.#waiters) wake();
  }

  async #run(): Promise<void> {
    const { clock, random, limits, log } = this.#settings;
    const { signal } = this.#closing;
    const backoff = { initialMs: limits.reconnectInitialMs, maxMs: limits.reconnectMaxMs };
    let cause: LiveClientError | undefined;
    for (let failures = 1; !signal.aborted; failures++) {
      const session = new Session(this.#settings);
      this.#enter({ status: "connecting", session, cause });
      const connectedMs = await this.#serve(session);
      cause = await session.ended;
      // A server that accepts a client and drops it at once is not hammered.
      if (connectedMs >= limits.reconnectInitialMs) failures = 1;
      const waitMs = backoffMs(backoff, failures, random);
      this.#enter({ status: "waiting", cause });
      if (!signal.aborted) log.warn({ code: cause.code, waitMs }, `${cause.message} Connecting again.`);
      await Promise.all([session.dispose(), sleep(clock, waitMs, signal)]);
    }
  }

  /** Resolves when the session has ended, with how long it was of use. */
  async #serve(session: Session): Promise<number> {
    try {
      await session.open((data) => this.#listener.onEvent(data));
      await this.discover(session);
    } catch (error) {
      session.end(error);
    }
    if (session.hasEnded) return 0;
    const sinceMs = this.#settings.clock.now();
    this.#enter({ status: "connected", session });
    this.#listener.onConnected(session);
    await session.ended;
    this.#listener.onDisconnected();
    return this.#settings.clock.now() - sinceMs;
  }
}

export function notRunning(): LiveClientError {
  return new LiveClientError(
    "not_running",
    "The client is not running. Await start() first; a closed one stays closed.",
  );
}
