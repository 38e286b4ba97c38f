import { ConfigError, describeError, describeIssue, type QueueBounds } from "@drasi-agent-router/runtime";
import { z } from "zod";
import type { DecisionSettings } from "./journal/decision-record.ts";
import type { DuplicateMemory } from "./journal/fingerprints.ts";
import type { GapHandler } from "./journal/gap.ts";
import { limits } from "./limits.ts";
import type { Pacing, Retry } from "./schedule/options.ts";
import {
  type CheckedSubscribeOptions,
  handlerSchema,
  type QueryOptions,
  queryOptionsSchema,
  subscribeOptionsSchema,
} from "./subscriptions/subscription-options.ts";
import { type SpendOptions, spendPolicyOf, spendSchema } from "./subscriptions/spend-options.ts";
import type { AgentWakeHandler, ErrorHandler, ResumeHandler } from "./wake.ts";

/** The part of an agent's options that says how it works, with the defaults filled in. */
export interface Settings {
  readonly onWake?: AgentWakeHandler | undefined;
  readonly onError?: ErrorHandler | undefined;
  readonly onGap?: GapHandler | undefined;
  readonly onResume?: ResumeHandler | undefined;
  readonly spend?: SpendOptions | undefined;
  readonly subscriptions: ReadonlyMap<string, CheckedSubscribeOptions>;
  readonly queries: ReadonlyMap<string, QueryOptions>;
  readonly pacing: Pacing;
  readonly timeoutMs: number;
  readonly leaseMs: number;
  readonly retry: Retry;
  readonly journal: QueueBounds;
  readonly deadLetters: QueueBounds;
  readonly duplicates: DuplicateMemory;
  readonly gaps: { readonly delayMs: number };
  readonly decisions: DecisionSettings;
  readonly metrics: boolean;
  readonly pythonKeyPrefix: string;
}

const [KiB, MiB] = [1024, 1024 * 1024];
const atLeast = (least: number, fallback: number): z.ZodDefault<z.ZodInt> => z.int().min(least).default(fallback);
const bounds = (itemsMax: number, bytesMax: number): z.ZodType<QueueBounds> =>
  z.strictObject({ itemsMax: atLeast(1, itemsMax), bytesMax: atLeast(1, bytesMax) }).prefault({});
const callback = <Callback>(): z.ZodOptional<z.ZodType<Callback>> =>
  z.custom<Callback>((value) => typeof value === "function", "must be a function").optional();
const byQuery = <Options>(options: z.ZodType<Options>): z.ZodType<Map<string, Options>> =>
  z
    .record(z.string(), options)
    .prefault({})
    .transform((record) => new Map(Object.entries(record)));

export const pacingSchema: z.ZodType<Pacing> = z
  .strictObject({
    concurrency: z.int().min(1).max(limits.pacingMax).default(4),
    batchSize: z.int().min(1).max(limits.pacingMax).default(20),
    batchWaitMs: atLeast(0, 100),
    batchBytesMax: atLeast(1, 256 * KiB),
    wakesMax: atLeast(1, 300),
    wakesPeriodMs: atLeast(1, 3_600_000),
    overBudget: z.enum(["wait", "drop"]).default("wait"),
  })
  .prefault({});

const schema = z
  .strictObject({
    onWake: handlerSchema.optional(),
    onError: callback<ErrorHandler>(),
    onGap: callback<GapHandler>(),
    onResume: callback<ResumeHandler>(),
    spend: spendSchema.optional(),
    subscriptions: byQuery(subscribeOptionsSchema),
    queries: byQuery(queryOptionsSchema),
    pacing: pacingSchema,
    timeoutMs: atLeast(1, 600_000),
    leaseMs: atLeast(1_000, 10_000),
    retry: z
      .strictObject({
        attemptsMax: z.int().min(1).optional(),
        initialMs: atLeast(0, 1_000),
        maxMs: atLeast(0, 60_000),
        outageMsMax: z.int().min(0).optional(),
      })
      .prefault({})
      // A program that counts its attempts expects them to end.
      .transform(({ attemptsMax, outageMsMax = attemptsMax === undefined ? 6 * 3_600_000 : 0, ...backoff }) => ({
        ...backoff,
        attemptsMax: attemptsMax ?? 5,
        outageMsMax,
      })),
    journal: bounds(200_000, 512 * MiB),
    deadLetters: bounds(10_000, 128 * MiB),
    // Drasi's sidecars queue 100,000 messages, and may put a copy behind them all.
    duplicates: z.strictObject({ countMax: atLeast(0, 120_000), ageMsMax: atLeast(0, 86_400_000) }).prefault({}),
    gaps: z.strictObject({ delayMs: atLeast(1_000, 120_000) }).prefault({}),
    decisions: z
      .preprocess(
        (given) => (given === true ? {} : given),
        z.union(
          [z.literal(false), z.strictObject({ bytesMax: atLeast(1, 8 * MiB) })],
          "must be true, false or { bytesMax }",
        ),
      )
      .prefault({}),
    metrics: z.boolean().default(true),
    pythonKeyPrefix: z.string().default(""),
  })
  .refine(
    ({ onWake, subscriptions, queries }) =>
      onWake || [...subscriptions.values(), ...queries.values()].some((each) => each.onWake),
    {
      path: ["onWake"],
      message: "must be a function, unless each subscription has its own",
      when: ({ issues }) => issues.length === 0,
    },
  );

export function readSettings(options: unknown): Settings {
  const result = schema.safeParse(options);
  if (!result.success) throw new ConfigError(`createAgent: ${describeIssue(result.error)}`);
  const { spend, subscriptions, queries } = result.data;
  // Subscriptions that bring their own reserves are checked one by one, at the start.
  const hasOwnReserves = [...subscriptions.values(), ...queries.values()].some((each) => each.spend?.reserve);
  try {
    if (!hasOwnReserves) spendPolicyOf(spend, {});
  } catch (error) {
    throw new ConfigError(`createAgent: ${describeError(error)}`);
  }
  return result.data;
}
