import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { Clock, Logger } from "@drasi-agent-router/runtime";
import type { Answer } from "./answer.ts";
import type { Principal } from "./auth.ts";
import { Backlog } from "./backlog.ts";
import type { Channel, Subscriber } from "./channel.ts";
import { EventStream, heartbeat } from "./event-stream.ts";
import { after, answerFrame, type Frames, gapFrame, listChangedFrame, type Shape, shapeOf } from "./frames.ts";
import type { Counters } from "./refusal.ts";
import type { GatewaySettings } from "./settings.ts";

/**
 * Only a `streamable` session outlives its stream. A `listen` is one `subscriptions/listen` request, and an `events` is
 * one `events/stream` request, whose frames the SDK makes.
 */
export type Transport =
  | { readonly kind: "streamable" | "sse" }
  | { readonly kind: "events"; readonly queryId: string; onClose(): void }
  | { readonly kind: "listen"; readonly id: string | number; readonly wantsListChanged: boolean };

export interface SessionHost {
  readonly settings: GatewaySettings;
  readonly clock: Clock;
  readonly counters: Counters;
  readonly log: Logger;
  forget(session: Session): void;
}

/** One client's subscriptions, and what it has yet to be sent. */
export class Session implements Subscriber {
  /** A secret, so it comes from the system's randomness and is never logged. */
  readonly id: string = randomUUID();
  readonly channels: Map<string, Channel> = new Map();
  readonly transport: Transport;
  /** As of its latest request. */
  principal: Principal;
  activeAtMs: number;
  #stream: EventStream | undefined;
  #isClosed = false;
  #ownEvents = 0;
  /** The answer whose pieces are being written. */
  #writing: Frames | undefined;
  readonly #unwritten = new Set<Answer>();
  readonly #number: number;
  readonly #host: SessionHost;
  readonly #shape: Shape;
  readonly #backlog: Backlog;

  constructor(host: SessionHost, start: { principal: Principal; transport: Transport; number: number }) {
    const { transport } = start;
    const { twins, replayBytesMax } = host.settings;
    this.#host = host;
    this.#number = start.number;
    this.transport = transport;
    this.principal = start.principal;
    this.activeAtMs = host.clock.now();
    const hasTwins = twins === "always" || twins === transport.kind;
    this.#shape = shapeOf(hasTwins, transport.kind === "listen" ? transport.id : undefined);
    this.#backlog = new Backlog(transport.kind === "streamable" ? replayBytesMax : 0);
  }

  audit(event: string, fields: Readonly<Record<string, string>> = {}): void {
    const who = { principal: this.principal.name, session: this.#number, transport: this.transport.kind };
    this.#host.log.info({ audit: event, ...who, ...fields }, "MCP audit");
  }

  subscribe(queryId: string, channel: Channel): void {
    if (this.#isClosed) return;
    this.channels.set(queryId, channel);
    channel.subscribers.add(this);
    this.audit("subscribe", { queryId });
  }

  /** With `isRevoked`, the client is told to read again, and so finds that the query has gone. */
  unsubscribe(queryId: string, isRevoked = false): void {
    const channel = this.channels.get(queryId);
    if (!channel) return;
    channel.subscribers.delete(this);
    this.channels.delete(queryId);
    this.#backlog.drop((frames) => frames.queryId === queryId);
    this.audit(isRevoked ? "revoke" : "unsubscribe", { queryId });
    if (isRevoked) this.send(gapFrame(queryId, channel.stream, this.#eventId()));
  }

  /** Ends the open stream no later than the latest token does. */
  expireWithToken(): void {
    this.#stream?.expireBy(this.principal.expiresAtMs);
  }

  send(frames: Frames): void {
    if (this.#backlog.waitingBytes >= this.#host.settings.bufferBytesMax) this.#shed();
    if (this.#isClosed) return;
    this.#backlog.add(frames);
    this.#flush();
  }

  /** For 2024-11-05. `written` is the SDK's text. The answer is released when it is sent or the session closes. */
  sendAnswer(answer: Answer, written: string): void {
    if (this.#isClosed) return answer.release();
    this.#unwritten.add(answer);
    this.send(
      answerFrame(answer.pieces(written), () => {
        this.#unwritten.delete(answer);
        answer.release();
      }),
    );
  }

  /** For an `events` session. Gives false if the caller should wait for the response to drain. */
  write(frame: Uint8Array): boolean {
    this.#stream?.write(frame);
    return this.#stream?.blockedSinceMs === undefined;
  }

  /** Gives up the query's changes that wait or are kept for a resume. */
  discard(queryId: string): void {
    const { transport } = this;
    // What waits for a slow client is the SDK's to hold. The client comes back with its cursor, and loses nothing.
    if (transport.kind === "events" && transport.queryId === queryId && this.#stream?.blockedSinceMs !== undefined) {
      return this.close("forget");
    }
    const isChange = (frames: Frames): boolean => frames.kind === "changes" && frames.queryId === queryId;
    this.#backlog.dropSent(isChange);
    if (this.#backlog.drop(isChange).length > 0) this.tellGap(queryId);
  }

  tellGap(queryId: string): void {
    this.send(this.#gap(queryId));
  }

  tellListChanged(): void {
    const { transport } = this;
    if (transport.kind === "events" || (transport.kind === "listen" && !transport.wantsListChanged)) return;
    this.send(listChangedFrame(this.#eventId()));
  }

  /** Takes the place of any open stream, whose client may have gone without a word. */
  attach(response: ServerResponse, opening: { first?: string | Uint8Array; lastEventId?: string | undefined }): void {
    const { clock, counters } = this.#host;
    this.#stream?.end("replaced");
    const missed = this.#resume(opening.lastEventId);
    counters.streams++;
    this.#stream = new EventStream({
      response,
      clock,
      expiresAtMs: this.principal.expiresAtMs,
      onDrain: () => this.#flush(),
      onEnd: (reason) => {
        counters.streams--;
        this.#stream = undefined;
        this.activeAtMs = clock.now();
        if (this.transport.kind !== "streamable") this.close(reason);
        else if (!this.#isClosed) this.audit("stream_end", { reason });
      },
    });
    this.#stream.write(opening.first ?? heartbeat);
    if (missed?.length) this.#stream.write(missed);
    this.#flush();
  }

  /** Sends a heartbeat, or ends what has been idle or stalled for too long. */
  tick(): void {
    const stream = this.#stream;
    const isLongAgo = (ms: number): boolean => this.#host.clock.now() - ms >= this.#host.settings.sessionIdleMs;
    if (!stream) {
      if (isLongAgo(this.activeAtMs)) this.close("idle");
    } else if (stream.blockedSinceMs === undefined) stream.write(heartbeat);
    else if (isLongAgo(stream.blockedSinceMs)) stream.end("stalled");
  }

  close(reason: string): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#stream?.end(reason);
    for (const channel of this.channels.values()) channel.subscribers.delete(this);
    this.channels.clear();
    for (const answer of this.#unwritten) answer.release();
    if (this.transport.kind === "events") this.transport.onClose();
    this.#host.forget(this);
    this.audit("close", { reason });
  }

  #flush(): void {
    const { counters } = this.#host;
    while (this.#stream && this.#stream.blockedSinceMs === undefined) {
      const piece = this.#writing?.pieces?.shift();
      if (piece) {
        this.#stream.write(piece);
        continue;
      }
      this.#writing?.onWritten?.();
      const frames = this.#backlog.take();
      this.#writing = frames?.pieces && frames;
      if (!frames) return;
      counters.notifications += frames.changeCount;
      if (frames.kind === "gap") counters.gaps++;
      this.#stream.write(frames.bytes(this.#shape));
    }
  }

  /** Gives up the changes that wait. Answers cannot be given up, so a client that lets those pile up is closed. */
  #shed(): void {
    const dropped = this.#backlog.drop(({ kind }) => kind !== "answer");
    if (this.#backlog.waitingBytes >= this.#host.settings.bufferBytesMax) return this.close("stalled");
    this.#tellLost(new Set(dropped.map(({ queryId }) => queryId)));
    this.audit("overflow");
  }

  /** Returns the rest of the frames in which the client stopped. If its place is unknown, it gets gaps. */
  #resume(lastEventId: string | undefined): Buffer | undefined {
    if (!this.#backlog.hasSent) return undefined;
    const isStale = ({ kind, queryId = "" }: Frames): boolean => kind === "changes" && !this.channels.has(queryId);
    const find = (frames: Frames): Buffer | undefined => {
      const rest = after(frames.bytes(this.#shape), lastEventId ?? "");
      return rest && isStale(frames) ? Buffer.alloc(0) : rest;
    };
    const rest = lastEventId ? this.#backlog.rewind(find) : undefined;
    this.#backlog.drop(rest ? isStale : () => true);
    if (!rest) this.#tellLost([...this.channels.keys(), undefined]);
    return rest;
  }

  /** `undefined` stands for the list of queries. */
  #tellLost(queryIds: Iterable<string | undefined>): void {
    for (const id of queryIds) this.#backlog.add(id === undefined ? listChangedFrame(this.#eventId()) : this.#gap(id));
  }

  #gap(queryId: string): Frames {
    return gapFrame(queryId, this.channels.get(queryId)?.stream ?? "", this.#eventId());
  }

  #eventId(): string {
    return `s${this.#ownEvents++}`;
  }
}
