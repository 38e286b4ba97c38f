import type { HistorySetting, QuerySource } from "@drasi-agent-router/reaction";
import { type Backend, knownOptions, type Logger } from "@drasi-agent-router/runtime";
import type { OperatorOptions } from "./admin/operator-options.ts";
import type { QueryConfig } from "./catalog.ts";
import type { OutboxLimits } from "./delivery/outbox-limits.ts";
import type { RowOptions } from "./rows/row-options.ts";

export type RouterOptions = QuerySource<QueryConfig> &
  OperatorOptions &
  RowOptions & {
    /** `<namespace>/<app-id>`. On Dapr it must be the real ones. */
    readonly routerId: string;
    /** Its own broker holds the inboxes. */
    readonly backend: Backend;
    /** The broker on which Drasi publishes, if not the backend's own. */
    readonly inboundBroker?: string | undefined;
    /** The URL of a Drasi Server, or of one of its instances. Changes made while a stream is shut are lost unless it replays them. */
    readonly drasiServer?: string | undefined;
    /** For the queries that have `sql`: a `postgres://` URL, or the path of a SQLite file. It is only ever read. */
    readonly database?: string | undefined;
    /** For the queries that do not say: keeps their changes, rows included, such as for `7d`. The default is not to. */
    readonly history?: HistorySetting | undefined;
    /** Lets several routers share one router ID. Every one of them must set it. */
    readonly replicas?: boolean | undefined;
    readonly outbox?: Partial<OutboxLimits> | undefined;
    readonly log?: Logger | undefined;
  };

export const refuseUnknownOptions: (options: RouterOptions) => void = knownOptions<RouterOptions>("createRouter", {
  routerId: true,
  backend: true,
  queries: true,
  queryConfigPath: true,
  inboundBroker: true,
  drasiServer: true,
  database: true,
  viewService: true,
  keepRows: true,
  isFedByDrasi: true,
  readBytesMax: true,
  readTimeoutMs: true,
  history: true,
  replicas: true,
  outbox: true,
  log: true,
  adminToken: true,
  restrictCallers: true,
  decisionsMax: true,
  metrics: true,
});
