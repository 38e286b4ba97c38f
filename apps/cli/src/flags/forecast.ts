import { type Command, InvalidArgumentError, Option } from "commander";
import type { Finish } from "./finish.ts";
import { wholeNumber } from "./whole-number.ts";

const unitsMs = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000 } as const;
const count = wholeNumber(1, Number.MAX_SAFE_INTEGER);

export function addForecast(program: Command, finish: Finish): void {
  program
    .command("forecast")
    .description("say what other options would have made of a query's history: wakes, waits and cost")
    .option("--query <id>", "the query; needed unless --file has only one")
    .option("--since <time>", "a span back from now, such as 1d, or an ISO time (default: all of the history)")
    .option("--until <time>", "the same")
    .addOption(new Option("--url <url>", "the router").env("ROUTER_URL").default("http://127.0.0.1:8000"))
    .option("--file <path>", "what history export wrote, in place of the router; - for standard input")
    .option("--agent-url <url>", "an agent's admin handler, for the present options and what a wake takes")
    .option("--present <json>", 'present options, as { "subscription", "pacing", "spend" }', jsonObject)
    .option("--wake-time <span>", "how long a wake takes, in place of the agent's mean", span)
    .option("--wake-tokens <number>", "the same for its tokens", amount)
    .option("--wake-cost <number>", "the same for its cost", amount)
    .option("--json", "print JSON")
    .optionsGroup("Proposed options:")
    .option("--where <cel>", "a filter; '' for none")
    .option("--changed <columns>", "wake for an update only if one of these differs, as a,b; '' for any", list)
    .option("--operations <list>", "some of i,u,d", list)
    .option("--key <columns>", "the columns that identify a row", list)
    .option("--coalesce <span>", "merge a row's changes until none has come for this long, or off", (text) =>
      text === "off" ? false : { quietMs: span(text) },
    )
    .option("--stale <mode>", "run, skip or abort")
    .option("--batch-size <number>", "changes in one wake", count)
    .option("--batch-wait <span>", "how long a batch that is not full waits", span)
    .option("--concurrency <number>", "wakes at once", count)
    .option("--wakes-max <number>", "the budget of wakes in a period", count)
    .option("--proposed <json>", "any others, as for --present; null removes one", jsonObject)
    .addHelpText(
      "after",
      `
It calls no handler and changes nothing.
Tokens: ADMIN_TOKEN (AGENT_ADMIN_TOKEN if an agent's differs); DAPR_API_TOKEN for an invoke URL,
or APP_API_TOKEN for the app's port.
Exit codes: 0 done, 1 failed, 2 bad flag or file, 3 no answer, 4 access refused.

Examples:
  drasi-agent-router forecast --query late-parcels --since 1d --agent-url http://127.0.0.1:8002 --coalesce 30s
  drasi-agent-router forecast --file yesterday.jsonl --wake-cost 0.02 --where 'after.hoursLate > 24'`,
    )
    .action(async (flags) => finish(await (await import("../forecast/command.ts")).forecast(flags)));
}

function span(text: string): number {
  const [, number, unit] = /^(\d+(?:\.\d+)?)(ms|s|m|h)$/.exec(text === "0" ? "0s" : text) ?? [];
  if (!unit) throw new InvalidArgumentError("Give a span such as 500ms, 30s, 5m or 1h.");
  return Math.round(Number(number) * unitsMs[unit as keyof typeof unitsMs]);
}

function amount(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number such as 1500 or 0.02.");
}

function list(text: string): string[] {
  return text === "" ? [] : text.split(",").map((item) => item.trim());
}

function jsonObject(text: string): object {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch {}
  throw new InvalidArgumentError(`Give a JSON object, quoted for the shell: '{"pacing": {"batchSize": 50}}'`);
}
