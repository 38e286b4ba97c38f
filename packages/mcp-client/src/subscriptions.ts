import { describeError, freshReads, KeyedTurns } from "@drasi-agent-router/runtime";
import { hasCode } from "./client-error.ts";
import { Link, notRunning } from "./connection/link.ts";
import { readNotification } from "./connection/notification.ts";
import type { Session } from "./connection/session.ts";
import type { Settings } from "./options.ts";
import { Follower, type FollowerHost, type LiveRows } from "./results/follower.ts";
import { type Saved, type SavedSubscriptions, savedSubscriptions } from "./saved-subscriptions.ts";

export interface SubscriptionsHost extends Omit<FollowerHost, "resolve"> {
  discard(queryId: string): void;
  onFault(error: unknown): void;
}

/** What the client is subscribed to: here, on the server and in the store. */
export class Subscriptions {
  readonly link: Link;
  readonly followers: Map<string, Follower> = new Map();
  readonly #settings: Settings;
  readonly #host: SubscriptionsHost;
  readonly #store: SavedSubscriptions;
  readonly #turns = new KeyedTurns();
  #history: Omit<Saved, "subscribed_queries"> = { last_connected: null, session_sequence: 0 };
  #starting: Promise<void> | undefined;
  #saving: Promise<void> | undefined;

  constructor(settings: Settings, host: SubscriptionsHost) {
    this.#settings = settings;
    this.#host = host;
    this.#store = savedSubscriptions(settings.store, settings.url);
    this.link = new Link(settings, {
      onConnected: (session) => this.#connected(session),
      onDisconnected: () => this.followers.forEach((follower) => follower.disconnected()),
      onEvent: (data) => this.#hear(data),
      onAlert: (alert) => host.onAlert(alert),
    });
  }

  get connections(): number {
    return this.#history.session_sequence;
  }

  async start(): Promise<void> {
    if (this.link.status === "new")
      await (this.#starting ??= this.#restore().finally(() => (this.#starting = undefined)));
    if (this.link.status === "closed") throw notRunning();
  }

  async close(): Promise<void> {
    for (const [queryId, follower] of this.followers) {
      follower.stop();
      this.#host.discard(queryId);
    }
    await this.link.close();
    await Promise.allSettled([this.#turns.settled(), this.#saving]);
  }

  subscribe(queryId: string): Promise<void> {
    return this.#inTurn(queryId, async () => {
      if (!this.followers.has(queryId)) await this.#begin(queryId);
      await this.#save();
    });
  }

  unsubscribe(queryId: string): Promise<boolean> {
    return this.#inTurn(queryId, async () => {
      const uri = this.followers.get(queryId)?.uri;
      this.#forget(queryId);
      await this.#save();
      if (uri !== undefined && this.link.status === "connected")
        await this.link
          .request((session) => session.unsubscribe(uri))
          .catch((error) =>
            this.#settings.log.warn({ queryId, error: describeError(error) }, "The server was not told."),
          );
      return uri !== undefined;
    });
  }

  async read(queryId: string): Promise<LiveRows> {
    this.#expectRunning();
    const follower = this.followers.get(queryId);
    const failure = await follower?.refresh().then(
      () => undefined,
      (error: unknown) => error,
    );
    const cached = hasCode(failure, "not_running") ? undefined : follower?.snapshot();
    if (cached) return failure ? { ...cached, stale: true } : cached;
    if (failure && !hasCode(failure, "unreachable", "unauthorized")) throw failure;
    const { rows } = await this.link.request(async (session) =>
      session.read(await this.link.resolve(session, queryId)),
    );
    return { rows: [...rows], stale: false };
  }

  async #restore(): Promise<void> {
    const { subscribed_queries, ...history } = (await this.#store.load()) ?? {
      subscribed_queries: [],
      ...this.#history,
    };
    if (this.link.status !== "new") return;
    this.#history = history;
    for (const { name, uri } of subscribed_queries) this.#follow(name, uri);
    this.link.start();
  }

  async #begin(queryId: string): Promise<void> {
    let isWanted = true;
    try {
      await this.link.request(async (session) => {
        const uri = await this.link.resolve(session, queryId);
        if (isWanted) await this.#follow(queryId, uri).begin(session);
      });
    } catch (error) {
      isWanted = false;
      this.#forget(queryId);
      throw error;
    }
  }

  #follow(queryId: string, uri: string): Follower {
    const host = { ...this.#host, resolve: (session: Session, id: string) => this.link.resolve(session, id) };
    const follower = this.followers.get(queryId) ?? new Follower({ queryId, uri }, this.#settings, host);
    this.followers.set(queryId, follower);
    return follower;
  }

  #forget(queryId: string): void {
    this.followers.get(queryId)?.stop();
    this.followers.delete(queryId);
    this.#host.discard(queryId);
  }

  #connected(session: Session): void {
    const { clock, log } = this.#settings;
    this.#history = { last_connected: new Date(clock.now()).toISOString(), session_sequence: this.connections + 1 };
    for (const follower of this.followers.values()) follower.connected(session);
    this.#saving = this.#save().catch((error) => log.error({ error: describeError(error) }, "The store failed."));
  }

  #hear(text: string): void {
    try {
      const notification = readNotification(text);
      for (const [queryId, follower] of this.followers) {
        if (notification.kind === "list_changed") follower.queriesChanged();
        else if (notification.kind === "other" || notification.uri !== follower.uri) continue;
        else if (notification.kind === "gap") follower.gap();
        else follower.notified({ queryId, ...notification.change }, notification.position);
      }
    } catch (error) {
      this.#host.onFault(error);
      // It may have been any query's.
      for (const follower of this.followers.values()) follower.gap();
    }
  }

  readonly #save = freshReads(() => {
    const subscribed_queries = [...this.followers].map(([name, { uri }]) => ({ name, uri }));
    return this.#store.save({ subscribed_queries, ...this.#history });
  });

  #expectRunning(): void {
    if (this.link.status === "new" || this.link.status === "closed") throw notRunning();
  }

  #inTurn<T>(queryId: string, work: () => Promise<T>): Promise<T> {
    return this.#turns.run(queryId, () => {
      this.#expectRunning();
      return work();
    });
  }
}
