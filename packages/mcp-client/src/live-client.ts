import type { ColumnOptions, Tool } from "@drasi-agent-router/agent-kit";
import type { JsonValue } from "@drasi-agent-router/contracts";
import { z } from "zod";
import { type LiveToolOptions, liveTools } from "./agents/tools.ts";
import { type TurnBuffer, Turns } from "./agents/turn-buffer.ts";
import { type LiveChange, operations } from "./change.ts";
import type { LinkStatus } from "./connection/link.ts";
import type { LiveQuery } from "./connection/session.ts";
import { Dispatcher } from "./delivery/dispatcher.ts";
import { type HandlerFailures, Handlers, isHandlingChange } from "./delivery/handlers.ts";
import { checked, type LiveClientOptions, readSettings, type Settings } from "./options.ts";
import type { LiveRows } from "./results/follower.ts";
import { Subscriptions } from "./subscriptions.ts";

export interface LiveStatus {
  readonly state: LinkStatus;
  /** Those of earlier runs with the same store included. */
  readonly connections: number;
  readonly subscriptions: { readonly queryId: string; readonly stale: boolean }[];
  /** Waiting for the handlers. */
  readonly buffered: number;
  /** By query, the changes that any buffer has dropped. */
  readonly dropped: Record<string, number>;
  readonly handlerFailures: HandlerFailures[];
  readonly dispatcherFaults: number;
}

export interface SyntheticChange {
  readonly queryId: string;
  readonly operation: LiveChange["operation"];
  readonly data: JsonValue;
  readonly templated?: boolean | undefined;
  readonly reconstructed?: boolean | undefined;
}

export interface LiveClient {
  /** Loads the saved subscriptions and begins to connect. It does not wait for the server: requests do. */
  start(): Promise<void>;
  /** Keeps the saved subscriptions. A handler that is running is left to finish, and no other starts. */
  close(): Promise<void>;
  discover(): Promise<LiveQuery[]>;
  /** Asks the server. If that cannot be done, a subscribed query gives its cached rows, marked stale, unless the server no longer knows it. */
  read(queryId: string): Promise<LiveRows>;
  /** A subscribed query's rows, with no request. There are none until a read has succeeded, or while the server does not know the query. */
  cached(queryId: string): LiveRows | undefined;
  /** Resolves once the server has agreed, a first read has been tried, and the subscription is saved. */
  subscribe(queryId: string): Promise<void>;
  /** Takes effect whether or not the server can be told. Gives whether there was a subscription. */
  unsubscribe(queryId: string): Promise<boolean>;
  status(): LiveStatus;
  /** Collects changes from now on, for an agent's next turn. `columns` applies to a drain's `text`, and not to its `changes`. */
  buffer(columns?: ColumnOptions): TurnBuffer;
  tools(options?: LiveToolOptions): Tool[];
  /** For tests: sends a change through the schema, buffers and handlers, and waits. It needs no server, and leaves the cache alone. */
  inject(change: SyntheticChange): Promise<void>;
}

const synthetic = z.strictObject({
  queryId: z.string(),
  operation: z.enum(operations),
  data: z.custom<JsonValue>((value) => value !== undefined, "is required"),
  templated: z.boolean().default(false),
  reconstructed: z.boolean().default(false),
});

export function createLiveClient(options: LiveClientOptions): LiveClient {
  const settings = readSettings(options);
  const buffers = new Set<Turns>();
  const { handlers, dispatcher, subscriptions } = assemble(settings, buffers);
  const { link, followers } = subscriptions;
  let hasShownRows = false;
  const onShown = (): void => void (hasShownRows = true);

  const client: LiveClient = {
    start: () => subscriptions.start(),
    close: () => subscriptions.close(),
    discover: () => link.request((session) => link.discover(session)),
    read: (queryId) => subscriptions.read(queryId),
    cached: (queryId) => followers.get(queryId)?.snapshot(),
    subscribe: (queryId) => subscriptions.subscribe(queryId),
    unsubscribe: (queryId) => subscriptions.unsubscribe(queryId),
    status: () => ({
      state: link.status,
      connections: subscriptions.connections,
      subscriptions: [...followers].map(([queryId, { isStale }]) => ({ queryId, stale: isStale })),
      buffered: dispatcher.buffered,
      dropped: Object.fromEntries(dispatcher.dropped),
      handlerFailures: handlers.failures(),
      dispatcherFaults: dispatcher.faults,
    }),
    buffer(columns) {
      const buffer: Turns = new Turns(settings, columns, {
        onShown,
        onDropped(queryId) {
          dispatcher.countDrop(queryId);
          followers.get(queryId)?.rereadSoon();
        },
        onClosed: () => buffers.delete(buffer),
      });
      buffers.add(buffer);
      return buffer;
    },
    tools(toolOptions = {}) {
      const isSubscribed = (queryId: string): boolean => followers.has(queryId);
      const host = { ...client, isSubscribed, onShown, hasShownRows: () => hasShownRows || isHandlingChange() };
      return liveTools(settings, host, toolOptions);
    },
    inject: async (change) => dispatcher.deliver([checked("inject", synthetic, change)]),
  };
  return client;
}

function assemble(settings: Settings, buffers: ReadonlySet<Turns>) {
  const handlers = new Handlers(settings);
  const dispatcher: Dispatcher = new Dispatcher(settings, handlers, {
    onChange: (change) => buffers.forEach((buffer) => buffer.add(change)),
    onDropped: (change) => subscriptions.followers.get(change.queryId)?.dropped(change),
  });
  const subscriptions = new Subscriptions(settings, {
    deliver: (changes) => void dispatcher.deliver(changes),
    discard: (queryId) => dispatcher.discard(queryId),
    onFault: (error) => dispatcher.fault(error),
    onError: (queryId, error) => void handlers.error(queryId, error),
    onAlert: (alert) => void handlers.alert(alert),
    onGap(queryId, reason) {
      for (const buffer of buffers) buffer.gap(queryId);
      void handlers.gap(queryId, reason);
    },
  });
  return { handlers, dispatcher, subscriptions };
}
