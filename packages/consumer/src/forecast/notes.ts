import { counted } from "@drasi-agent-router/admin";
import { readSettings } from "../settings.ts";
import type { CheckedRequest, Scenario } from "./request.ts";
import type { ForecastNote } from "./result.ts";
import type { Tally } from "./tally.ts";

type Candidate = readonly [code: string, applies: unknown, message: string];

const notesAmong = (candidates: readonly Candidate[]): ForecastNote[] =>
  candidates.flatMap(([code, applies, message]) => (applies ? { code, message } : []));

/** What the forecast had to assume, or could not know. */
export function notesOnRequest({ agent, scenarios, perWake, isDurationAssumed }: CheckedRequest): ForecastNote[] {
  const { functions = [], other_subscriptions: others = 0, model_where: modelWhere = null } = agent ?? {};
  return notesAmong([
    [
      "functions_left_out",
      functions.length > 0,
      `Options that are functions cannot be sent from the agent, so the forecast ran without: ${functions.join(", ")}. ` +
        "Rows that they would refuse are counted as handled.",
    ],
    [
      "other_subscriptions",
      others > 0,
      `The agent has ${others} more ${others === 1 ? "subscription" : "subscriptions"}. ` +
        "The forecast gives this one all of its budget and concurrency.",
    ],
    ["model_where", modelWhere !== null, "A model has added a filter of its own, which the forecast applies too."],
    [
      "current_rows",
      scenarios.some(({ subscription }) => subscription.from === "current"),
      'The rows that from: "current" gives at the start are not in a history, and are not counted.',
    ],
    ["duration_assumed", isDurationAssumed, `No handler time is known, so a wake takes ${perWake.durationMs} ms.`],
    [
      "usage_unknown",
      perWake.tokens === null && perWake.cost === null,
      "No tokens or cost are known for a wake. Against a cap on spend, each is charged its reserve.",
    ],
  ]);
}

/** What looks wrong in one simulation. */
export function notesOnTally(
  { name }: Scenario,
  { warnings, deadLetters, reasons, backlogMax }: Tally,
): ForecastNote[] {
  const { itemsMax } = readSettings({ onWake() {} }).journal;
  const filterNote = reasons.filter_failed ? " The where fails on a row: check each column's spelling and type." : "";
  const notes = notesAmong([
    ["dead_letters", deadLetters > 0, `${counted(deadLetters, "change")} would be dead letters.${filterNote}`],
    [
      "journal_full",
      backlogMax > itemsMax,
      `The backlog passes ${itemsMax} changes, a journal's default bound. The rest would wait in the broker, unmerged.`,
    ],
    ...Array.from(warnings, (message): Candidate => ["rows_differ", true, message]),
  ]);
  return notes.map(({ code, message }) => ({ code, message: `With the ${name} options: ${message}` }));
}
