import type { Forecast, ForecastOutcome } from "@drasi-agent-router/consumer/forecast";
import { printTable } from "../operating/table.ts";
import { timeText } from "../operating/times.ts";
import { print } from "../terminal.ts";

type Line = readonly [label: string, cell: (outcome: ForecastOutcome) => string | undefined];

const numberText = (value: number): string => value.toLocaleString("en");
const costText = (cost: number): string =>
  cost.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: cost < 1 ? 6 : 2 });
const counted = (count: number, noun: string): string => `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;

export function printForecast({
  queryId,
  changes,
  firstAt,
  lastAt,
  perWake,
  present,
  proposed,
  notes,
}: Forecast): void {
  if (firstAt === null || lastAt === null) {
    print(`The history has no changes${queryId === null ? "" : ` of ${queryId}`} in this span.`);
    for (const { code, message } of notes) if (code.startsWith("history_")) print(`Note: ${message}`);
    return;
  }
  const wakes = proposed
    ? `${counted(proposed.wakes, "wake")}, ${proposed.wakes === present.wakes ? "the same" : `not ${numberText(present.wakes)}`}`
    : counted(present.wakes, "wake");
  print(`${queryId}: ${counted(changes, "change")} from ${timeText(firstAt)} to ${timeText(lastAt)}.`);
  print(`${proposed ? "With the proposed options this" : "This"} would have been ${wakes}.`);
  print("");
  const outcomes = proposed ? [present, proposed] : [present];
  printTable(
    [...optionLines(outcomes), ...outcomeLines(outcomes)].filter(([, cell]) => outcomes.some(cell)),
    {
      "": ([label]) => label,
      PRESENT: ([, cell]) => cell(present),
      ...(proposed && { PROPOSED: ([, cell]: Line) => cell(proposed) }),
    },
  );
  const { durationMs, tokens, cost } = perWake;
  const each = [
    spanText(durationMs),
    ...(tokens === null ? [] : [counted(Math.round(tokens), "token")]),
    ...(cost === null ? [] : [`a cost of ${costText(cost)}`]),
  ];
  print("");
  print(`Each wake is taken to succeed, with ${new Intl.ListFormat("en").format(each)}.`);
  for (const { message } of notes) print(`Note: ${message}`);
}

/** The options that differ. */
function optionLines(outcomes: readonly ForecastOutcome[]): Line[] {
  return (["subscription", "pacing", "spend"] as const).flatMap((part) => {
    const optionsOf = ({ settings }: ForecastOutcome): Record<string, unknown> => ({ ...settings[part] });
    const names = new Set(outcomes.flatMap((outcome) => Object.keys(optionsOf(outcome))));
    return Array.from(
      names,
      (name): Line => [
        part === "subscription" ? name : `${part}.${name}`,
        (outcome) => JSON.stringify(optionsOf(outcome)[name]),
      ],
    ).filter(([, cell]) => new Set(outcomes.map(cell)).size > 1);
  });
}

function outcomeLines(outcomes: readonly ForecastOutcome[]): Line[] {
  const reasons = new Set(outcomes.flatMap((outcome) => Object.keys(outcome.reasons)));
  return [
    ["Changes in", ({ changes }) => numberText(changes)],
    ["Filtered", ({ filtered }) => numberText(filtered)],
    ["Merged", ({ merged }) => numberText(merged)],
    ["Skipped", ({ skipped }) => numberText(skipped)],
    ...Array.from(reasons, (reason): Line => [`  reason: ${reason}`, (each) => numberText(each.reasons[reason] ?? 0)]),
    ["Handled", ({ handled }) => numberText(handled)],
    ["Waiting after a year", ({ waiting }) => (waiting > 0 ? numberText(waiting) : undefined)],
    ["Wakes", ({ wakes }) => numberText(wakes)],
    ["Longest wait", ({ longestWaitMs }) => spanText(longestWaitMs)],
    ["Largest backlog", ({ backlogMax }) => numberText(backlogMax)],
    ["Budget runs out", ({ budgetRunsOut: out }) => (out ? `${timeText(out.at)} (${out.limit})` : "never")],
    ["Tokens", ({ tokens }) => (tokens === null ? undefined : numberText(tokens))],
    ["Cost", ({ cost }) => (cost === null ? undefined : costText(cost))],
    ["Handler time", ({ handlerMs }) => spanText(handlerMs)],
  ];
}

function spanText(ms: number): string {
  const units = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1_000 });
  const [unit, unitMs] = units.find(([, each]) => ms >= each) ?? ["ms", 1];
  return `${Number((ms / unitMs).toFixed(1))}${unit}`;
}
