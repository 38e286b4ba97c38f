import type { Clock, Logger, Random, StateStore } from "@drasi-agent-router/runtime";
import type { Feed, FeedListener, LiveQuery, Notices } from "../feed.ts";
import { type Auth, maySee, type Principal } from "./auth.ts";
import { Channel } from "./channel.ts";
import { EventService } from "./events/event-service.ts";
import { type Counters, Refusal } from "./refusal.ts";
import { Session, type SessionHost, type Transport } from "./session.ts";
import type { GatewaySettings } from "./settings.ts";
import { SharedResults } from "./shared-results.ts";

export interface HubOptions {
  readonly feed: Feed;
  readonly settings: GatewaySettings;
  readonly auth: Auth;
  /** For webhook subscriptions. */
  readonly state: StateStore;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

/** All sessions, and the way from the feed to those that may hear. */
export class Hub implements FeedListener, SessionHost {
  readonly counters: Counters = { sessions: 0, streams: 0, notifications: 0, gaps: 0, refusals: {} };
  readonly feed: Feed;
  readonly settings: GatewaySettings;
  readonly clock: Clock;
  readonly log: Logger;
  readonly results: SharedResults;
  readonly events: EventService;
  readonly #random: Random;
  readonly #sessions = new Map<string, Session>();
  readonly #sessionCounts = new Map<string | undefined, number>();
  readonly #channels = new Map<string, Channel>();
  #knownQueries: ReadonlyMap<string, LiveQuery> = new Map();
  #opened = 0;

  constructor({ feed, settings, auth, state, clock, random, log }: HubOptions) {
    this.feed = feed;
    this.settings = settings;
    this.clock = clock;
    this.log = log;
    this.results = new SharedResults(clock, settings.readBufferBytesMax);
    const storage = { state, clock, random };
    this.events = new EventService({ feed, settings, auth, storage, log, counters: this.counters });
    this.#random = random;
  }

  /** Throws a `Refusal` past a limit. */
  open(principal: Principal, transport: Transport): Session {
    const { sessionsMax, principalSessionsMax } = this.settings;
    const held = this.#sessionCounts.get(principal.name) ?? 0;
    if (principal.name !== undefined && held >= principalSessionsMax) {
      throw new Refusal("principal_session_limit", `One principal may have ${principalSessionsMax} sessions.`);
    }
    if (this.#sessions.size >= sessionsMax) {
      throw new Refusal("session_limit", `The server has its limit of ${sessionsMax} sessions. Try again later.`);
    }
    const session = new Session(this, { principal, transport, number: ++this.#opened });
    this.#sessionCounts.set(principal.name, held + 1);
    this.counters.sessions = this.#sessions.set(session.id, session).size;
    session.audit("open");
    return session;
  }

  /** Another principal's session is refused like one that does not exist. */
  find(id: string, kind: Transport["kind"], principal: Principal): Session {
    const session = this.#sessions.get(id);
    if (session?.transport.kind !== kind || session.principal.name !== principal.name) throw unknownSession();
    session.activeAtMs = this.clock.now();
    const before = session.principal;
    session.principal = principal;
    if (JSON.stringify(before.grants) !== JSON.stringify(principal.grants)) {
      const queries = [...this.feed.queries.values()];
      // The stream may now carry what only this token grants.
      session.expireWithToken();
      this.#revoke(session);
      if (queries.some((query) => maySee(before, query) !== maySee(principal, query))) session.tellListChanged();
    }
    return session;
  }

  forget({ id, principal: { name } }: Session): void {
    this.#sessions.delete(id);
    this.counters.sessions = this.#sessions.size;
    const left = (this.#sessionCounts.get(name) ?? 0) - 1;
    if (left > 0) this.#sessionCounts.set(name, left);
    else this.#sessionCounts.delete(name);
  }

  subscribe(session: Session, queryId: string): void {
    const channel = this.#channels.get(queryId) ?? new Channel(queryId, this.#random);
    this.#channels.set(queryId, channel);
    session.subscribe(queryId, channel);
  }

  tick(): void {
    for (const session of this.#sessions.values()) session.tick();
  }

  closeAll(): void {
    for (const session of this.#sessions.values()) session.close("stopping");
  }

  async onNotices(notices: Notices): Promise<void> {
    await this.#channels.get(notices.queryId)?.publish(notices);
  }

  onGap(queryId: string): void {
    this.#channels.get(queryId)?.gap();
  }

  onForget(queryId: string): void {
    for (const session of this.#sessions.values()) session.discard(queryId);
  }

  /** A session is told only if its own list differs. */
  onQueriesChanged(): void {
    const [before, now] = [this.#knownQueries, new Map(this.feed.queries)];
    this.#knownQueries = now;
    const changed = [...new Set([...before.keys(), ...now.keys()])].filter(
      (id) => JSON.stringify(before.get(id)) !== JSON.stringify(now.get(id)),
    );
    for (const session of this.#sessions.values()) {
      const shown = (query: LiveQuery | undefined): string =>
        maySee(session.principal, query) ? JSON.stringify([query.title, query.description]) : "";
      this.#revoke(session);
      if (changed.some((id) => shown(before.get(id)) !== shown(now.get(id)))) session.tellListChanged();
    }
    for (const id of changed) if (!now.has(id)) this.#channels.delete(id);
    this.events.followQueries();
  }

  #revoke(session: Session): void {
    const { transport } = session;
    if (transport.kind === "events" && !maySee(session.principal, this.feed.queries.get(transport.queryId))) {
      session.close("revoked");
    }
    for (const id of session.channels.keys()) {
      if (!maySee(session.principal, this.feed.queries.get(id))) session.unsubscribe(id, true);
    }
  }
}

export function unknownSession(): Refusal {
  return new Refusal("unknown_session", "Session not found. Start a new one.");
}
