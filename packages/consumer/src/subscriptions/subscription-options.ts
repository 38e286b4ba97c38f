import { Operation, type Row } from "@drasi-agent-router/contracts";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { z } from "zod";
import { limits } from "../limits.ts";
import type { AgentWakeHandler, WakeOf } from "../wake.ts";
import { type PerGroup, perGroupSchema, type SpendOptions, spendSchema } from "./spend-options.ts";

/**
 * Columns of the rows that a schema takes in, since they are read before it runs. A `string[]` that is not written out
 * cannot be checked, and passes: only one that is written out has a known first item.
 */
type Columns<In> = readonly ColumnOf<In>[] | (readonly string[] & { readonly 0?: never });
type ColumnOf<In> = unknown extends In ? string : In extends object ? keyof In & string : never;

/** How one subscription's changes are chosen, ordered and merged. It is stored with the intent. */
export interface Handling<Names = readonly string[]> {
  /** The columns that identify a row. Changes of one key never run at once, and keep their order. */
  readonly key?: Names | undefined;
  /** Merges a key's waiting changes into one, once none has come for `quietMs`, or after `waitMsMax`. Needs `key`. */
  readonly coalesce?:
    | boolean
    | { readonly quietMs?: number | undefined; readonly waitMsMax?: number | undefined }
    | undefined;
  /** Breaks a loop in which the handler changes its own row, by limiting each key's wakes in a period. Needs `key`. */
  readonly keyCap?:
    | {
        readonly wakesMax?: number | undefined;
        readonly periodMs?: number | undefined;
        /** What becomes of a capped key's changes. The default is `wait` with `coalesce`, and else `dead-letter`. */
        readonly overCap?: "wait" | "dead-letter" | undefined;
      }
    | undefined;
  /** When subscriptions compete for a free place, the highest goes first. The default is 0. */
  readonly priority?: number | undefined;
  /** A CEL expression over `op`, `before` and `after`. */
  readonly where?: string | undefined;
  /** An update wakes the agent only if one of these columns differs. */
  readonly changed?: Names | undefined;
  /** What to do with a backlog. `latest` needs `key`. */
  readonly catchUp?: "all" | "latest" | { readonly ageMsMax: number } | undefined;
  /** With `current`, a new subscription first gets each row of the result as an insert. Needs `key`. */
  readonly from?: "now" | "current" | undefined;
  /**
   * With `skip`, a waiting insert or update follows its row: it carries the latest state, and ends if the row leaves the
   * result or fails `where`. `abort` also aborts a running wake once all its rows have gone. Both need `key`.
   */
  readonly stale?: "run" | "skip" | "abort" | undefined;
  /** The columns that name a row's customer, or the like. A wake never mixes groups, and groups take turns. */
  readonly groupBy?: Names | undefined;
  readonly perGroup?: PerGroup | undefined;
  readonly spend?: SpendOptions | undefined;
  /** With `false`, its changes only end waits. Needs `key`. */
  readonly wakes?: boolean | undefined;
}

/** The part of a subscription that cannot be stored. */
export interface Code<R = unknown, Op extends Operation = Operation, In = unknown> {
  /** Any Standard Schema, such as zod's. A row that fails it is a dead letter; the handler gets what it returns. */
  readonly schema?: StandardSchemaV1<In, R> | undefined;
  /** Called in place of the agent's `onWake`. */
  readonly onWake?: ((wake: NoInfer<OwnWake<R, Op>>) => unknown) | undefined;
}

/** With a schema, an update that repairs a bad row comes as an insert. */
type OwnWake<R, Op extends Operation> = unknown extends R ? WakeOf<Row, Op> : WakeOf<R, "u" extends Op ? Op | "i" : Op>;

export interface QueryOptions<R = unknown, In = unknown>
  extends Handling<NoInfer<Columns<In>>>,
    Code<R, Operation, In> {}

export interface SubscribeOptions<R = unknown, Op extends Operation = Operation, In = unknown>
  extends Handling<NoInfer<Columns<In>>>,
    Code<R, Op, In> {
  /** The default is all three. */
  readonly operations?: readonly Op[] | undefined;
  /** Given to the handler with each wake. The router never sees them. */
  readonly instructions?: string | undefined;
  /** When the subscription ends by itself: a date, or milliseconds since the Unix epoch. */
  readonly expiresAt?: Date | number | undefined;
}

export interface CheckedSubscribeOptions extends QueryOptions {
  readonly operations: Operation[];
  readonly instructions: string;
  readonly expiresAt?: number | undefined;
}

const columns = z
  .array(z.string().min(1).max(256), {
    error: ({ code }) => (code === "invalid_type" ? 'must be a list of columns, such as ["id"]' : undefined),
  })
  .min(1)
  .max(64)
  .optional();
const duration = z.int().min(0).optional();
const positive = z.int().min(1);

const handlingFields = {
  key: columns,
  coalesce: z
    .union(
      [z.boolean(), z.strictObject({ quietMs: duration, waitMsMax: duration })],
      "must be true, false or { quietMs, waitMsMax }",
    )
    .optional(),
  keyCap: z
    .strictObject({
      wakesMax: positive.optional(),
      periodMs: positive.optional(),
      overCap: z.enum(["wait", "dead-letter"]).optional(),
    })
    .optional(),
  priority: z.int().optional(),
  where: z.string().max(limits.whereLengthMax).optional(),
  changed: columns,
  catchUp: z
    .union(
      [z.enum(["all", "latest"]), z.strictObject({ ageMsMax: positive })],
      'must be "all", "latest" or { ageMsMax }',
    )
    .optional(),
  from: z.enum(["now", "current"]).optional(),
  stale: z.enum(["run", "skip", "abort"]).optional(),
  groupBy: columns,
  perGroup: perGroupSchema.optional(),
  spend: spendSchema.optional(),
  wakes: z.boolean().optional(),
};

export const handlingSchema: z.ZodType<Handling> = z.strictObject(handlingFields);

export const handlerSchema: z.ZodType<AgentWakeHandler> = z.custom<AgentWakeHandler>(
  (value) => typeof value === "function",
  "must be a function",
);

const queryFields = {
  ...handlingFields,
  schema: z.custom<StandardSchemaV1>((value) => "~standard" in Object(value), "must be a Standard Schema").optional(),
  onWake: handlerSchema.optional(),
};

export const queryOptionsSchema: z.ZodType<QueryOptions> = z.strictObject(queryFields);

export const subscribeOptionsSchema: z.ZodType<CheckedSubscribeOptions> = z.strictObject({
  ...queryFields,
  operations: z
    .array(Operation)
    .min(1)
    .default(["i", "u", "d"])
    .transform((chosen) => (["i", "u", "d"] as const).filter((op) => chosen.includes(op))),
  instructions: z
    .string()
    .refine(
      (text) => Buffer.byteLength(text) <= limits.instructionsBytesMax,
      `over ${limits.instructionsBytesMax} bytes`,
    )
    .default(""),
  expiresAt: z
    .union([z.date().transform(Number), z.number()], "must be a Date, or milliseconds since the Unix epoch")
    .optional(),
});

/** Leaves out what is `undefined`, so that it neither hides a default nor makes two equal options differ. */
export function defined<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields;
}
