import { defaultReadLimits, type ReadLimits, type ViewServiceAddress } from "@drasi-agent-router/reaction";
import { ConfigError } from "@drasi-agent-router/runtime";

/** Where the current rows come from, for the queries that have no `sql`. A `drasiServer` gives its own. */
export interface RowOptions {
  /** Reads them from Drasi's view service. Each event's sequence is then stored before the event is routed. */
  readonly viewService?: ViewServiceAddress | undefined;
  /** Makes them from the events, and keeps them in the backend's store: for every query, or for those named. */
  readonly keepRows?: boolean | readonly string[] | undefined;
  /**
   * For kept rows. Drasi begins a query with a bootstrap and numbers its events one by one, so a missing event can be
   * noticed. Otherwise each query starts with no rows. The default is true if `inboundBroker` is set.
   */
  readonly isFedByDrasi?: boolean | undefined;
  /** The largest result that is read, SQL aside. The default is 64 MiB. */
  readonly readBytesMax?: number | undefined;
  /** How long one read from Drasi may take. The default is 30 s. */
  readonly readTimeoutMs?: number | undefined;
}

/** Throws a `ConfigError` for a bad limit, or if two sources are given. */
export function checkRowOptions(options: RowOptions & { readonly drasiServer?: string | undefined }): ReadLimits {
  const { readBytesMax = 64 * 1024 * 1024, readTimeoutMs = defaultReadLimits.timeoutMs, keepRows = false } = options;
  for (const [name, value] of Object.entries({ readBytesMax, readTimeoutMs })) {
    if (!Number.isSafeInteger(value) || value < 1) throw new ConfigError(`${name} must be a whole number from 1 up.`);
  }
  if (typeof keepRows !== "boolean" && !Array.isArray(keepRows)) {
    throw new ConfigError("keepRows must be true, false or a list of query IDs.");
  }
  if (options.drasiServer !== undefined && (options.viewService || keepRows)) {
    throw new ConfigError(
      "Rows come from the Drasi Server, so unset keepRows and viewService, or ROWS_FROM, DRASI_API_URL and VIEW_SERVICE_URL.",
    );
  }
  if (options.viewService && keepRows) throw new ConfigError("Give either keepRows or viewService, not both.");
  return { bytesMax: readBytesMax, timeoutMs: readTimeoutMs };
}
