import { isDeepStrictEqual } from "node:util";
import type { RowPage } from "@drasi-agent-router/admin";
import type { Outcome, PackedEvent, SqlSource } from "@drasi-agent-router/reaction";
import { CodedError, describeError, type Logger, rowKeyHash } from "@drasi-agent-router/runtime";
import type { Rule } from "../rules/rule.ts";
import { keptOrigin, type OriginParts, serverOrigin, sqlOrigin, viewOrigin } from "./origins.ts";
import { checkRowOptions, type RowOptions } from "./row-options.ts";
import type { RowOrigin } from "./row-origin.ts";
import { type Snapshot, Snapshots } from "./snapshots.ts";
import type { PositionedRow } from "./sorted-rows.ts";

export interface CurrentRowsParts extends Omit<OriginParts, "limits"> {
  readonly sql: SqlSource;
  readonly log: Logger;
}

type SourceOptions = RowOptions & {
  readonly drasiServer?: string | undefined;
  readonly inboundBroker?: string | undefined;
};

export interface PageRequest {
  readonly queryId: string;
  readonly key: readonly string[] | undefined;
  readonly after: string | undefined;
  /** Of the reader's first page. Without it, the rows are read afresh. */
  readonly notBefore: { readonly sequence: string | null; readonly at: number } | undefined;
  /** The reader's rule for the query, if it has one. */
  readonly rule: Rule | undefined;
}

export interface Page extends Pick<Snapshot, "sequence" | "at"> {
  readonly rows: readonly PositionedRow[];
  readonly isLast: boolean;
}

/** A cell may be spelt in two ways, so each further column can double the work of `find`. */
const foundColumnsMax = 8;
/** Far longer than a row takes to read and sort, so that a console's share of the router stays small. */
const browsedMsPerRow = 0.3;

/** Each query's result as it stands, from whichever source has it. */
export class CurrentRows {
  readonly #parts: CurrentRowsParts;
  readonly #sql: RowOrigin;
  readonly #other: RowOrigin | undefined;
  readonly #onlyFor: readonly string[] | undefined;
  readonly #snapshots: Snapshots;
  /** How many reads had begun when each rule's owner first asked. Those reads may be older than the rule. */
  readonly #readsBefore = new WeakMap<Rule, number>();

  /** Throws a `ConfigError` for a bad option. */
  constructor(options: SourceOptions, parts: CurrentRowsParts) {
    const originParts = { ...parts, limits: checkRowOptions(options) };
    this.#parts = parts;
    this.#sql = sqlOrigin(parts.sql, originParts);
    this.#other = otherOriginOf(options, originParts);
    this.#onlyFor = typeof options.keepRows === "object" ? options.keepRows : undefined;
    this.#snapshots = new Snapshots(parts.storage.clock);
  }

  /** Calls `route` once no later read of the rows can lack the event. Where nothing need be stored, that is at once. */
  beforeRouting(event: PackedEvent, route: () => Promise<Outcome>): Promise<Outcome> {
    const taking = this.#findOrigin(event.queryId)?.take?.(event);
    if (!taking) return route();
    return taking.then(route, (error: unknown): Outcome => {
      const fields = { queryId: event.queryId, sequence: event.sequence, cause: describeError(error) };
      this.#parts.log.warn(fields, "Could not store an event for the query's rows, so asked for it to be sent again.");
      return { kind: "deferred", reason: "rows_unavailable" };
    });
  }

  /** Throws with code `no_rows` if the query has no source of rows. */
  originOf(queryId: string): RowOrigin {
    const origin = this.#findOrigin(queryId);
    if (origin) return origin;
    const fix = this.#onlyFor
      ? "Add it to keepRows, or in the test router give it a key."
      : "Set ROWS_FROM or --rows-from to view-service or events on the router (in code, viewService or keepRows), or give the query sql.";
    throw new CodedError("no_rows", `It has no source of current rows for this query. ${fix}`);
  }

  async page(request: PageRequest): Promise<Page> {
    const { queryId, key = this.#parts.catalog.get(queryId)?.key, after } = request;
    const subject = { origin: this.originOf(queryId), queryId, key };
    const { rule } = request;
    if (rule && !this.#readsBefore.has(rule)) this.#readsBefore.set(rule, this.#snapshots.readsBegun);
    const kept = after === undefined ? undefined : this.#snapshots.kept(subject);
    const { rows, sequence, at } =
      kept && this.#isNewEnough(kept, request) ? kept : await this.#snapshots.fresh(subject);
    return { ...rows.page(after), sequence, at };
  }

  hasOrigin(queryId: string): boolean {
    return this.#findOrigin(queryId) !== undefined;
  }

  /** For a person, who may be asking every few seconds. A read of a large result is used for longer. */
  async browse(queryId: string, { after, limit }: { after: string | undefined; limit: number }): Promise<RowPage> {
    const subject = { origin: this.originOf(queryId), queryId, key: this.#parts.catalog.get(queryId)?.key };
    const kept = this.#snapshots.kept(subject);
    const isRecent = kept && Math.abs(this.#parts.storage.clock.now() - kept.at) < kept.rows.count * browsedMsPerRow;
    const { rows, at } = isRecent ? kept : await this.#snapshots.fresh(subject);
    const page = rows.page(after, limit);
    const next = page.isLast ? null : (page.rows.at(-1)?.position ?? null);
    return { rows: page.rows.map(({ json }) => json), row_count: rows.count, next, at };
  }

  /** `key` has the text of each cell. */
  async rowOf(queryId: string, key: Readonly<Record<string, string>>): Promise<string | undefined> {
    const origin = this.originOf(queryId);
    const [columns, ownKey] = [Object.keys(key).sort(), this.#parts.catalog.get(queryId)?.key];
    if (origin.find && ownKey && ownKey.length <= foundColumnsMax && isDeepStrictEqual(columns, ownKey.toSorted())) {
      return origin.find(queryId, ownKey, key);
    }
    const { rows } = await this.#snapshots.fresh({ origin, queryId, key: columns });
    return rows.rowAt(rowKeyHash("", columns, key) as string);
  }

  /** A SQL query's are those of its last result. Until it has one, and for any other query, they are its file's. */
  async columnsOf(queryId: string): Promise<readonly string[] | undefined> {
    const { sql, catalog } = this.#parts;
    return (await sql.columnsOf(queryId)) ?? catalog.get(queryId)?.columns;
  }

  close(): void {
    this.#snapshots.clear();
  }

  #isNewEnough({ sequence, at, readNumber }: Snapshot, { notBefore, rule }: PageRequest): boolean {
    if (!notBefore || (rule && readNumber < (this.#readsBefore.get(rule) as number))) return false;
    if (sequence === undefined || notBefore.sequence === null) return at >= notBefore.at;
    return BigInt(sequence) >= BigInt(notBefore.sequence);
  }

  #findOrigin(queryId: string): RowOrigin | undefined {
    if (this.#parts.sql.has(queryId)) return this.#sql;
    return (this.#onlyFor?.includes(queryId) ?? true) ? this.#other : undefined;
  }
}

function otherOriginOf(options: SourceOptions, parts: OriginParts): RowOrigin | undefined {
  const { drasiServer, viewService, keepRows, isFedByDrasi = options.inboundBroker !== undefined } = options;
  if (drasiServer !== undefined) return serverOrigin(drasiServer, parts);
  if (viewService) return viewOrigin(viewService, parts);
  return keepRows ? keptOrigin(isFedByDrasi, parts) : undefined;
}
