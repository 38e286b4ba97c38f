import {
  type Clock,
  ConfigError,
  describeIssue,
  type Logger,
  type Random,
  systemClock,
} from "@drasi-agent-router/runtime";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { pino } from "pino";
import { z } from "zod";
import type { ChangeInfo, GapReason } from "./change.ts";
import type { SubscriptionStore } from "./saved-subscriptions.ts";

/** The signal aborts when the handler's time is up. */
export type ChangeHandler = (
  queryId: string,
  data: unknown,
  info: ChangeInfo & { readonly signal: AbortSignal },
) => unknown;

export interface Alert {
  /** The query that has not caught up. Without it, the connection is down. */
  readonly queryId?: string | undefined;
  readonly sinceMs: number;
}

export interface QueryOptions {
  /** The column or columns that tell rows apart. With it, missed changes are reconstructed. */
  readonly key?: string | readonly string[] | undefined;
  /** Checks each row of a change. Handlers and buffers get what it returns. */
  readonly schema?: StandardSchemaV1 | undefined;
  /** Checks a templated change's `data`. The default is `schema`. */
  readonly templateSchema?: StandardSchemaV1 | undefined;
}

export interface Limits {
  readonly reconnectInitialMs: number;
  readonly reconnectMaxMs: number;
  /** For a request, its wait for a connection included. */
  readonly requestTimeoutMs: number;
  readonly silenceMs: number;
  readonly recoveryBudgetMs: number;
  readonly handlerTimeoutMs: number;
  readonly bufferedMax: number;
  readonly bufferedPerQueryMax: number;
  readonly overflowRereadMs: number;
  /** How far a read may be behind the changes without that being visible. */
  readonly readLagMs: number;
  readonly notificationCharactersMax: number;
}

export interface LiveClientOptions {
  readonly url: string | URL;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** Asked for a bearer token before each request. */
  readonly token?: (() => string | Promise<string>) | undefined;
  readonly queries?: Readonly<Record<string, QueryOptions>> | undefined;
  readonly onAdded?: ChangeHandler | undefined;
  readonly onUpdated?: ChangeHandler | undefined;
  readonly onDeleted?: ChangeHandler | undefined;
  readonly onError?: ((queryId: string, error: unknown) => unknown) | undefined;
  readonly onGap?: ((queryId: string, reason: GapReason) => unknown) | undefined;
  readonly onAlert?: ((alert: Alert) => unknown) | undefined;
  /** A file's path, a store of your own, or `false` for none. The default is a file under `.drasi`, named for the URL. */
  readonly store?: string | SubscriptionStore | false | undefined;
  readonly rereadEveryMs?: number | undefined;
  readonly limits?: Partial<Limits> | undefined;
  /** The default writes warnings and errors to standard error. */
  readonly log?: Logger | undefined;
  readonly clock?: Clock | undefined;
  readonly random?: Random | undefined;
  /** For a proxy or a private certificate authority. It should not time out an idle body. */
  readonly fetch?: ((url: string | URL, init?: RequestInit) => Promise<Response>) | undefined;
}

export interface Settings extends LiveClientOptions {
  readonly url: URL;
  readonly limits: Limits;
  readonly log: Logger;
  readonly clock: Clock;
  readonly random: Random;
}

export const callback: z.ZodType = z.custom((value) => typeof value === "function", "must be a function").optional();
const having = (what: string, ...members: string[]) =>
  z.custom((value) => members.every((member) => member in Object(value)), `must be ${what}`);
const positive = z.int().min(1);
const standardSchema = having("a Standard Schema", "~standard").optional();

const schema = z.strictObject({
  url: z
    .preprocess(String, z.url({ protocol: /^https?$/, error: "must be an http or https URL" }))
    .transform((text) => new URL(text))
    .refine((url) => !url.username && !url.password, "must hold no credentials: use headers or token"),
  headers: z
    .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[\t -~]*$/, "must be one line of ASCII"))
    .optional(),
  token: callback,
  queries: z
    .record(
      z.string(),
      z.strictObject({
        key: z.union([z.string().min(1), z.array(z.string()).min(1)]).optional(),
        schema: standardSchema,
        templateSchema: standardSchema,
      }),
    )
    .optional(),
  onAdded: callback,
  onUpdated: callback,
  onDeleted: callback,
  onError: callback,
  onGap: callback,
  onAlert: callback,
  store: z.union([z.string().min(1), z.literal(false), having("a path, false or a store", "load", "save")]).optional(),
  rereadEveryMs: positive.optional(),
  limits: z
    .strictObject({
      reconnectInitialMs: positive.default(1_000),
      reconnectMaxMs: positive.default(60_000),
      requestTimeoutMs: positive.default(30_000),
      silenceMs: positive.default(45_000),
      recoveryBudgetMs: positive.default(120_000),
      handlerTimeoutMs: positive.default(5_000),
      bufferedMax: positive.default(1_000),
      bufferedPerQueryMax: positive.default(200),
      overflowRereadMs: positive.default(30_000),
      readLagMs: positive.default(5_000),
      notificationCharactersMax: positive.default(16 * 1024 * 1024),
    })
    .prefault({}),
  log: having("a logger", "debug", "info", "warn", "error").optional(),
  clock: having("a clock", "now", "setTimer").optional(),
  random: callback,
  fetch: callback,
});

export function checked<Output>(what: string, shape: z.ZodType<Output>, given: unknown): Output {
  const result = shape.safeParse(given);
  if (result.success) return result.data;
  throw new ConfigError(`${what}: ${describeIssue(result.error)}`);
}

export function readSettings(given: LiveClientOptions): Settings {
  const { url, limits } = checked("createLiveClient", schema, given);
  const { clock = systemClock, random = Math.random, log = pino({ level: "warn" }, process.stderr) } = given;
  return { ...given, url, limits, clock, random, log };
}

export function queryOptions({ queries = {} }: Settings, queryId: string): QueryOptions {
  return (Object.hasOwn(queries, queryId) && queries[queryId]) || {};
}
