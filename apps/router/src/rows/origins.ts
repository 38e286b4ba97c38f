import {
  KeptRows,
  ReadError,
  type ReadLimits,
  type SourceRows,
  type SqlSource,
  serverResults,
  type ViewServiceAddress,
  viewService,
} from "@drasi-agent-router/reaction";
import { backoffMs, monotonicMs, rowKeyHash, type Storage, sleep } from "@drasi-agent-router/runtime";
import type { Catalog } from "../catalog.ts";
import { routerKey } from "../delivery/inbox-registry.ts";
import { RoutedSequences } from "./routed-sequences.ts";
import type { RowOrigin } from "./row-origin.ts";

export interface OriginParts {
  readonly routerId: string;
  readonly storage: Storage;
  readonly catalog: Catalog;
  readonly limits: ReadLimits;
  readonly replicas: boolean;
}

const lateEventWaitMsMax = 2_000;
const viewLagWaitMsMax = 5_000;
const rereadBackoff = { initialMs: 20, maxMs: 2_000 };

/** A result is stored before its events are routed. Among replicas only the store can say which result is the last. */
export function sqlOrigin(sql: SqlSource, { replicas }: OriginParts): RowOrigin {
  const options = { fromStore: replicas };
  return {
    name: "sql",
    read: (queryId) =>
      sql.useRows(queryId, options, (rows) => ({ rows: [...rows.values()], sequence: String(rows.sequence) })),
    find: (queryId, columns, key) =>
      sql.useRows(queryId, options, (rows) => rows.find(columns.map((column) => key[column] as string))),
  };
}

export function keptOrigin(isFedByDrasi: boolean, parts: OriginParts): RowOrigin {
  const { routerId, storage, catalog, limits } = parts;
  const kept = new KeptRows({
    storage,
    isFedByDrasi,
    bytesMax: limits.bytesMax,
    storageKey: (queryHash) => routerKey(routerId, "rows", queryHash),
    fitByKey: (queryId) => catalog.get(queryId)?.key,
  });
  // A broker hands over several events at once, so one is often missing for a moment.
  const whenWhole = <Result>(read: () => Promise<Result>): Promise<Result> =>
    rereadWhile((error) => error instanceof ReadError && error.code === "incomplete", read, {
      storage,
      waitMsMax: lateEventWaitMsMax,
    });
  return {
    name: "events",
    async read(queryId) {
      const { rows, sequence = "0" } = await whenWhole(() => kept.read(queryId));
      return { rows, sequence };
    },
    find: (queryId, columns, key) =>
      whenWhole(() => kept.find(queryId, columns, rowKeyHash("", columns, key) as string)),
    take: (event) => kept.take(event),
  };
}

class ViewIsBehind extends ReadError {}

/** The view service takes the same events as the router does, in its own time. */
export function viewOrigin(address: ViewServiceAddress, { routerId, storage, limits }: OriginParts): RowOrigin {
  const view = viewService(address, limits, storage.clock);
  const routed = new RoutedSequences(routerId, storage);
  return {
    name: "view-service",
    async read(queryId) {
      const needed = await routed.highest(queryId);
      const readIfCaughtUp = async (): Promise<SourceRows> => {
        const result = await view.read(queryId);
        if (result.sequence === undefined || BigInt(result.sequence) >= needed) return result;
        const lag = `Drasi's view service is at sequence ${result.sequence}, and ${needed} has been routed.`;
        throw new ViewIsBehind("incomplete", lag);
      };
      const terms = { storage, waitMsMax: viewLagWaitMsMax };
      return rereadWhile((error) => error instanceof ViewIsBehind, readIfCaughtUp, terms);
    },
    take: (event) => routed.note(event),
  };
}

export function serverOrigin(url: string, { storage, limits }: OriginParts): RowOrigin {
  const server = serverResults(url, limits, storage.clock);
  return { name: "drasi-server", read: (queryId) => server.read(queryId) };
}

async function rereadWhile<Result>(
  mayPass: (error: unknown) => boolean,
  read: () => Promise<Result>,
  { storage: { clock, random }, waitMsMax }: { storage: Storage; waitMsMax: number },
): Promise<Result> {
  const deadlineMs = monotonicMs(clock) + waitMsMax;
  for (let failures = 1; ; failures++) {
    try {
      return await read();
    } catch (error) {
      if (!mayPass(error) || monotonicMs(clock) >= deadlineMs) throw error;
    }
    await sleep(clock, backoffMs(rereadBackoff, failures, random));
  }
}
