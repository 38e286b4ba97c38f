import type { JsonValue } from "@drasi-agent-router/contracts";
import { Alarm, backoffMs, freshReads } from "@drasi-agent-router/runtime";
import { type Change, type GapReason, sidesOf } from "../change.ts";
import { hasCode } from "../client-error.ts";
import type { Position } from "../connection/notification.ts";
import type { Session } from "../connection/session.ts";
import { type Alert, queryOptions, type Settings } from "../options.ts";
import { RecoveryBudget } from "../recovery-budget.ts";
import { LiveResult } from "./live-result.ts";

export interface LiveRows {
  readonly rows: JsonValue[];
  /** Changes are known to be missing, or the client is not connected. */
  readonly stale: boolean;
}

export interface FollowerHost {
  resolve(session: Session, queryId: string): Promise<string>;
  deliver(changes: Change[]): void;
  onGap(queryId: string, reason: GapReason): void;
  onError(queryId: string, error: unknown): void;
  onAlert(alert: Alert): void;
}

type FollowerState =
  | { readonly status: "offline" } // Left when there is a session.
  | { readonly status: "subscribing"; readonly session: Session } // Left when the server agrees.
  | { readonly status: "following"; readonly session: Session } // Left when the session ends.
  | { readonly status: "stopped" };

/** Keeps one query subscribed, and reads it whenever its rows need that. */
export class Follower {
  uri: string;
  readonly #queryId: string;
  readonly #settings: Settings;
  readonly #host: FollowerHost;
  readonly #result: LiveResult;
  readonly #alarm: Alarm;
  readonly #budget: RecoveryBudget;
  #state: FollowerState = { status: "offline" };
  /** When the next attempt to subscribe or read is due. */
  #dueMs = Infinity;
  #failures = 0;
  #hasOverflowed = false;
  /** The server has disowned the query since the last good read, so its rows are withheld. */
  #isUnknown = false;
  #hasToldUnknown = false;
  /** The key's columns, until a row has been looked at for them. */
  #uncheckedColumns: readonly string[];

  constructor({ queryId, uri }: { queryId: string; uri: string }, settings: Settings, host: FollowerHost) {
    const { clock, limits } = settings;
    this.uri = uri;
    this.#queryId = queryId;
    this.#settings = settings;
    this.#host = host;
    const columns = [queryOptions(settings, queryId).key ?? []].flat();
    this.#uncheckedColumns = columns;
    this.#result = new LiveResult({ queryId, columns, readLagMs: limits.readLagMs });
    this.#alarm = new Alarm(clock);
    this.#budget = new RecoveryBudget(clock, limits.recoveryBudgetMs, (sinceMs) => host.onAlert({ queryId, sinceMs }));
    void this.#run();
  }

  get isStale(): boolean {
    return this.#state.status !== "following" || this.#result.isBehind;
  }

  snapshot(): LiveRows | undefined {
    const rows = this.#isUnknown ? undefined : this.#result.rows();
    return rows && { rows, stale: this.isStale };
  }

  /** For a first subscription, which leaves no gap to report. */
  async begin(session: Session): Promise<void> {
    await session.subscribe(this.uri);
    this.#enter({ status: "following", session });
    await this.refresh().catch((error) => this.#failed(session, error));
  }

  connected(session: Session): void {
    this.#enter({ status: "subscribing", session });
    this.#dueIn(0);
  }

  disconnected(): void {
    this.#enter({ status: "offline" });
  }

  /** The query may have gone, or come back. */
  queriesChanged(): void {
    this.#dueIn(0);
  }

  stop(): void {
    this.#enter({ status: "stopped" });
  }

  notified(change: Change, position: Position | undefined): void {
    if (position && !this.#result.follows(position)) this.gap();
    if (!change.templated) this.#checkKey(sidesOf(change).after);
    this.#result.notified(change, position, this.#settings.clock.now());
    if (this.#result.confirmAtMs !== undefined && this.#failures === 0) this.#dueIn(this.#settings.limits.readLagMs);
    this.#host.deliver([change]);
  }

  gap(): void {
    this.#result.gap(this.#settings.clock.now());
    this.#budget.begin();
    this.#dueIn(0);
    this.#host.onGap(this.#queryId, "server");
  }

  dropped(change: Change): void {
    this.#result.dropped(change, this.#settings.clock.now());
    this.rereadSoon();
    if (!this.#hasOverflowed) this.#host.onGap(this.#queryId, "overflow");
    this.#hasOverflowed = true;
  }

  rereadSoon(): void {
    this.#dueIn(this.#settings.limits.overflowRereadMs);
  }

  /** Reads now, if the query is being followed. No two reads overlap, so an older never replaces a newer. */
  readonly refresh: () => Promise<void> = freshReads(async () => {
    const state = this.#state;
    if (state.status !== "following") return;
    const { clock, limits, rereadEveryMs = Infinity } = this.#settings;
    const startedMs = clock.now();
    this.#dueMs = Infinity;
    const read = await state.session.read(this.uri).catch((error: unknown) => {
      // The server's subscription may have gone with the query.
      if (state === this.#state && hasCode(error, "unknown_query")) {
        this.#isUnknown = true;
        this.#enter({ status: "subscribing", session: state.session });
      }
      this.#retryLater();
      throw error;
    });
    if (state !== this.#state) return;
    this.#checkKey(read.rows[0]);
    const changes = this.#result.adopt(read, startedMs);
    if (changes === "lagging") return this.#retryLater();
    this.#failures = 0;
    this.#hasOverflowed = this.#isUnknown = this.#hasToldUnknown = false;
    this.#budget.end();
    const confirmInMs = (this.#result.confirmAtMs ?? Infinity) - clock.now();
    this.#dueIn(Math.min(rereadEveryMs, confirmInMs > 0 ? confirmInMs : limits.readLagMs));
    if (changes.length > 0) this.#host.deliver(changes);
  });

  #enter(state: FollowerState): void {
    if (this.#state.status === "stopped") return;
    this.#state = state;
    this.#failures = 0;
    this.#result.gap(this.#settings.clock.now());
    if ("session" in state) this.#budget.begin();
    else this.#budget.end();
    this.#dueMs = Infinity;
    this.#alarm.ring();
  }

  #dueIn(delayMs: number): void {
    const dueMs = this.#settings.clock.now() + delayMs;
    if (dueMs >= this.#dueMs) return;
    this.#dueMs = dueMs;
    this.#alarm.ring();
  }

  #retryLater(): void {
    const { limits, random } = this.#settings;
    if ("session" in this.#state) this.#budget.begin();
    const backoff = { initialMs: limits.reconnectInitialMs, maxMs: limits.reconnectMaxMs };
    this.#dueIn(backoffMs(backoff, ++this.#failures, random));
  }

  #failed(session: Session, error: unknown): void {
    if (session.hasEnded || this.#state.status === "stopped") return;
    if (hasCode(error, "unknown_query")) {
      if (this.#hasToldUnknown) return;
      this.#hasToldUnknown = true;
    }
    this.#host.onError(this.#queryId, error);
  }

  #checkKey(row: JsonValue | undefined): void {
    if (row === undefined) return;
    const columns = this.#uncheckedColumns.filter((column) => !Object.hasOwn(Object(row), column));
    this.#uncheckedColumns = [];
    if (columns.length === 0) return;
    this.#settings.log.warn(
      { queryId: this.#queryId, columns: columns.join(", ") },
      "The query's first row lacks a column of its key. Check the spelling and letter case.",
    );
  }

  async #run(): Promise<void> {
    for (let state = this.#state; state.status !== "stopped"; state = this.#state) {
      const waitMs = this.#dueMs - this.#settings.clock.now();
      if (state.status === "offline") await this.#alarm.wait(Infinity);
      else if (waitMs > 0) await this.#alarm.wait(waitMs);
      else {
        const { session } = state;
        this.#dueMs = Infinity;
        await (state.status === "following" ? this.refresh() : this.#subscribeAgain(session)).catch((error) =>
          this.#failed(session, error),
        );
      }
    }
  }

  async #subscribeAgain(session: Session): Promise<void> {
    const state = this.#state;
    try {
      this.uri = await this.#host.resolve(session, this.#queryId);
      if (state === this.#state) await session.subscribe(this.uri);
    } catch (error) {
      if (hasCode(error, "unknown_query")) this.#isUnknown = true;
      this.#retryLater();
      throw error;
    }
    if (state !== this.#state) return;
    this.#enter({ status: "following", session });
    this.#dueIn(0);
    this.#host.onGap(this.#queryId, "disconnected");
  }
}
