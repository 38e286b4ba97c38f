import { describeError } from "@drasi-agent-router/runtime";
import { Command, CommanderError } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { addDoctor } from "./flags/doctor.ts";
import { addForecast } from "./flags/forecast.ts";
import { addHistory } from "./flags/history.ts";
import { addOperating } from "./flags/operating.ts";
import { addReplay } from "./flags/replay.ts";
import { addServices } from "./flags/services.ts";
import { addTopics } from "./flags/topics.ts";
import { addTriggers } from "./flags/triggers.ts";
import { addDemoAndEmit } from "./flags/demo.ts";
import { exitCodeOf } from "./operating/exit-codes.ts";
import { printError } from "./terminal.ts";

/** Resolves with one of the `exitCodes`. */
export async function main(argv: readonly string[]): Promise<number> {
  let exitCode = 0;
  const program = new Command(manifest.name)
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see the flags and an example.")
    .exitOverride();

  // Each command's own file is loaded only when it runs, so that --help does not wait for a server's dependencies.
  for (const add of [
    addDemoAndEmit,
    addServices,
    addOperating,
    addHistory,
    addReplay,
    addForecast,
    addDoctor,
    addTriggers,
    addTopics,
  ])
    add(program, (code) => (exitCode = code));

  try {
    await program.parseAsync(argv, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    printError(describeError(error));
    return exitCodeOf(error);
  }
}
