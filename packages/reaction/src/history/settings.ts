import { ConfigError } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { durationMs } from "../queries/duration.ts";

/** How long a query's changes are kept, such as `7d`. `bytes` bounds their size, and is `256MiB` unless given. */
export type HistorySetting = string | false | { readonly keep: string; readonly bytes?: string | number | undefined };

export interface HistorySettings {
  readonly keepMs: number;
  readonly bytesMax: number;
}

const bytesMaxDefault = 256 * 1024 ** 2;
const bytesMin = 64 * 1024;
const keepMsMin = 60_000;
const keepMsMax = 3_650 * 86_400_000;

/** NaN unless it is a number of bytes, or a number and a unit such as `MB` or `MiB`. */
function sizeInBytes(size: unknown): number {
  if (typeof size !== "string") return typeof size === "number" && Number.isFinite(size) ? size : Number.NaN;
  const [, amount, prefix = "", binary] = /^(\d+(?:\.\d+)?) *(?:([kmgt])(i)?)?b?$/i.exec(size.trim()) ?? [];
  return Math.floor(Number(amount) * (binary ? 1024 : 1000) ** ["", "k", "m", "g", "t"].indexOf(prefix.toLowerCase()));
}

const isOff = (value: unknown): boolean => value === false || /^(false|off|no)$/i.test(String(value).trim());

function fieldsOf(value: unknown): Record<string, unknown> {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return { keep: value };
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name.toLowerCase(), field]));
}

/** What is wrong with a setting, if anything. */
function faultOf(value: unknown): string | undefined {
  if (isOff(value)) return undefined;
  const { keep, bytes, ...others } = fieldsOf(value);
  if (Object.keys(others).length > 0) return "takes only keep and bytes, as in { keep: 7d, bytes: 64MiB }";
  const keepMs = typeof keep === "string" ? durationMs(keep) : Number.NaN;
  if (Number.isNaN(keepMs)) return "must say how long to keep changes, such as 7d or { keep: 7d, bytes: 64MiB }";
  if (keepMs < keepMsMin || keepMs > keepMsMax) return "must be from 1m to 3650d";
  const isSizeGood = bytes === undefined || sizeInBytes(bytes) >= bytesMin;
  return isSizeGood ? undefined : "needs bytes to be a size from 64KiB up, such as 64MiB or 2GB";
}

/** For the `history` field of a query file's schema. */
export const historySetting: z.ZodOptional<z.ZodType<HistorySetting>> = z
  .custom<HistorySetting>((value) => faultOf(value) === undefined, { error: ({ input }) => faultOf(input) })
  .optional();

/** Takes a setting that has been checked. Gives nothing where history is off. */
export function historySettingsOf(setting: HistorySetting | undefined): HistorySettings | undefined {
  if (!setting || isOff(setting)) return undefined;
  const { keep, bytes = bytesMaxDefault } = fieldsOf(setting);
  return { keepMs: durationMs(String(keep)), bytesMax: sizeInBytes(bytes) };
}

/** The setting for queries that have none of their own. Throws a `ConfigError`. */
export function readHistoryDefault(setting: HistorySetting | undefined): HistorySettings | undefined {
  const fault = setting === undefined ? undefined : faultOf(setting);
  if (fault) throw new ConfigError(`The default history (--history or HISTORY) ${fault}.`);
  return historySettingsOf(setting);
}
