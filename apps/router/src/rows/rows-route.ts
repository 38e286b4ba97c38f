import { argumentsOf } from "@drasi-agent-router/admin";
import { Subscriber } from "@drasi-agent-router/contracts";
import { answerHistory, type Histories, historyRequestFields, ReadError } from "@drasi-agent-router/reaction";
import {
  CodedError,
  type HttpRequest,
  type HttpResponse,
  jsonResponse,
  type Logger,
  type Route,
  secretMatcher,
  StorageError,
} from "@drasi-agent-router/runtime";
import { z } from "zod";
import { identify, isAllowed, maySee, requireOwnApp } from "../access.ts";
import type { Catalog, QueryConfig } from "../catalog.ts";
import { type Rule, RuleError } from "../rules/rule.ts";
import type { RuleBook } from "../rules/rule-book.ts";
import type { CurrentRows } from "./current-rows.ts";

export interface RowsRouteParts {
  readonly rows: CurrentRows;
  readonly histories: Histories;
  readonly catalog: Catalog;
  readonly rules: RuleBook;
  readonly backend: { readonly isLocal: boolean };
  readonly adminToken: string | undefined;
  readonly restrictCallers: boolean;
  readonly log: Logger;
}

/** What one request's sender may read. */
interface Reader {
  mayRead(config: QueryConfig): boolean;
  readonly rules: readonly Rule[];
}

const keyColumnsMax = 64;
const keySize = `must name from 1 to ${keyColumnsMax} columns`;
const isKeySize = (columns: readonly string[]): boolean => columns.length > 0 && columns.length <= keyColumnsMax;
const cell = z.union([z.string(), z.int(), z.boolean()], { error: "must be text, a small whole number or a boolean" });
const [subscriber, query_id] = [Subscriber.optional(), z.string()];

const rowsRequest = z.discriminatedUnion("read", [
  z.strictObject({ read: z.literal("columns"), subscriber }),
  z.strictObject({ read: z.literal("check"), subscriber, query_id }),
  z.strictObject({ read: z.literal("history"), subscriber, ...historyRequestFields }),
  z.strictObject({
    read: z.literal("row"),
    subscriber,
    query_id,
    key: z.record(z.string(), cell.transform(String)).refine((key) => isKeySize(Object.keys(key)), keySize),
  }),
  z.strictObject({
    read: z.literal("page"),
    subscriber,
    query_id,
    key: z.array(z.string()).refine(isKeySize, keySize).optional(),
    after: z.string().optional(),
    not_before: z
      .object({
        sequence: z
          .string()
          .regex(/^\d{1,40}$/)
          .nullable(),
        at: z.number(),
      })
      .optional(),
  }),
]);
type RowsRequest = z.output<typeof rowsRequest>;

const statuses = {
  invalid_arguments: 422,
  unknown_query: 404,
  no_rows: 409,
  no_history: 409,
  rows_not_ready: 503,
} as const;

/** `POST /rows`. It is one path, so that one line of an access policy allows it. */
export function rowsRoute(parts: RowsRouteParts): Route {
  const isAdminToken = parts.adminToken === undefined ? undefined : secretMatcher(parts.adminToken);

  async function handle(http: HttpRequest): Promise<HttpResponse> {
    let request: RowsRequest | undefined;
    try {
      request = argumentsOf(http, rowsRequest);
      const isOperator = isAdminToken?.(/^bearer +(.*)$/i.exec(String(http.headers.authorization))?.[1] ?? "");
      const reader = isOperator ? operator : await agentReader(parts, http, request.subscriber);
      return jsonResponse(200, await answer(parts, reader, request));
    } catch (error) {
      if (!(error instanceof CodedError)) throw error;
      const { code, message } = refusalOf(error);
      const queryId = request?.read === "columns" ? undefined : request?.query_id;
      if (error instanceof ReadError || error instanceof StorageError) {
        parts.log.warn({ queryId, cause: error.message }, "Could not read a query's rows.");
      }
      return jsonResponse(statuses[code], { code, message });
    }
  }

  return { method: "POST", path: "/rows", handle };
}

const operator: Reader = { mayRead: () => true, rules: [] };

/** Applies the checks of `subscribe`, with every change to the rules that any replica has confirmed. */
async function agentReader(parts: RowsRouteParts, http: HttpRequest, agent: Subscriber | undefined): Promise<Reader> {
  const { rules, backend, restrictCallers } = parts;
  if (!agent) throw new RuleError("invalid_arguments", "Give subscriber, or send the admin token as a bearer token.");
  const caller = identify(http, backend);
  if (restrictCallers) requireOwnApp(caller, agent);
  if (rules.syncBarrier && !(await rules.syncBarrier.wait())) {
    throw new StorageError("unavailable", "The rules could not be read.");
  }
  rules.refuseIfRetired(agent);
  return {
    mayRead: (config) => maySee(caller, config) && isAllowed(config, agent.app_id),
    rules: rules.list({ subscriber: agent }),
  };
}

async function answer(parts: RowsRouteParts, reader: Reader, request: RowsRequest): Promise<object> {
  const { rows, histories, catalog } = parts;
  if (request.read === "columns") {
    const visible = [...catalog].filter(([, config]) => reader.mayRead(config));
    const queries = await Promise.all(
      visible.map(async ([id]) => ({ query_id: id, columns: await rows.columnsOf(id) })),
    );
    return { queries: queries.filter(({ columns }) => columns) };
  }
  const queryId = request.query_id;
  const config = catalog.get(queryId);
  if (!config || !reader.mayRead(config)) throw new RuleError("unknown_query", "It has no such query.");
  if (request.read === "history") return answerHistory(histories, request);
  if (request.read === "check") return { rows_from: rows.originOf(queryId).name };
  if (request.read === "row") return { json: (await rows.rowOf(queryId, request.key)) ?? null };
  const rule = reader.rules.find((each) => each.queryId === queryId);
  const page = await rows.page({
    queryId,
    key: request.key,
    after: request.after,
    notBefore: request.not_before,
    rule,
  });
  return { sequence: page.sequence ?? null, at: page.at, rows: page.rows, is_last: page.isLast };
}

function refusalOf(error: CodedError<string>): { code: keyof typeof statuses; message: string } {
  const { code, message } = error;
  if (error instanceof StorageError) return { code: "rows_not_ready", message: "Its state store failed." };
  if (code === "too_large")
    return { code: "no_rows", message: `${message} Narrow the query, or raise READ_BYTES_MAX.` };
  return { code: Object.hasOwn(statuses, code) ? (code as keyof typeof statuses) : "rows_not_ready", message };
}
