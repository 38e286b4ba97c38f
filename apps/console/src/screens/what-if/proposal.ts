import type { AgentSettings, ForecastSettings } from "@drasi-agent-router/admin/client";
import { literalOf, propertyOf } from "../../text/literal.ts";

/** The text of each field of the form, by the option's name. An empty field means that the option is not set. */
export type Fields = Readonly<Record<string, string>>;

type Today = Pick<AgentSettings, "subscription" | "pacing">;
type Options = Readonly<Record<string, unknown>>;

const pacingNumbers = ["batchSize", "batchWaitMs", "concurrency", "wakesMax", "wakesPeriodMs"] as const;

export function fieldsOf({ subscription, pacing }: Today): Fields {
  const { where, operations, changed, key, stale, coalesce } = subscription;
  const delays = (typeof coalesce === "object" && coalesce !== null ? coalesce : {}) as Options;
  const options = {
    where,
    operations: operations ?? ["i", "u", "d"],
    changed,
    key,
    stale: stale ?? "run",
    coalesce: coalesce ? "on" : "off",
    quietMs: delays.quietMs,
    waitMsMax: delays.waitMsMax,
    ...Object.fromEntries(pacingNumbers.map((name) => [name, pacing[name]])),
    overBudget: pacing.overBudget,
  };
  const textOf = (value: unknown): string => (Array.isArray(value) ? value.join(", ") : `${(value as string) ?? ""}`);
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [name, textOf(value)]));
}

/** The fields that differ from today's. */
export function editsOf(today: Fields, fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([name, text]) => name in today && text !== today[name]));
}

/** Only the options that were edited, with null for one that was emptied. The server checks their values. */
export function proposalOf(today: Fields, edits: Fields): ForecastSettings {
  const fields = { ...today, ...edits };
  const text = (name: string): string | null => fields[name]?.trim() || null;
  const list = (name: string): string[] | null => text(name)?.split(/\s*,\s*/) ?? null;
  const number = (name: string): number | string | null => {
    const written = text(name);
    return written !== null && Number.isFinite(Number(written)) ? Number(written) : written;
  };
  const edited = (options: Options): Options =>
    Object.fromEntries(Object.entries(options).filter(([name]) => name in edits));

  const delays = ["quietMs", "waitMsMax"].filter(text).map((name) => [name, number(name)]);
  const coalesce = fields.coalesce !== "on" ? null : delays.length === 0 || Object.fromEntries(delays);
  const lists = { operations: list("operations"), changed: list("changed"), key: list("key") };
  return {
    subscription: {
      ...edited({ ...lists, where: text("where"), stale: text("stale") }),
      ...(["coalesce", "quietMs", "waitMsMax"].some((name) => name in edits) && { coalesce }),
    },
    pacing: edited({
      ...Object.fromEntries(pacingNumbers.map((name) => [name, number(name)])),
      overBudget: text("overBudget"),
    }),
  };
}

/** Options for `createAgent`: the whole subscription, and the whole pacing if any of it was edited. */
export function codeOf(queryId: string, run: Today, proposal: ForecastSettings): string {
  const lines = (options: Options, indent: string): string[] =>
    Object.entries(options).map(([name, value]) => `${indent}${propertyOf(name)}: ${literalOf(value)},`);
  const isPacingEdited = Object.keys(proposal.pacing ?? {}).length > 0;
  return [
    ...(isPacingEdited ? ["pacing: {", ...lines(run.pacing, "  "), "},"] : []),
    "subscriptions: {",
    `  ${propertyOf(queryId)}: {`,
    ...lines(run.subscription, "    "),
    "  },",
    "},",
  ].join("\n");
}
