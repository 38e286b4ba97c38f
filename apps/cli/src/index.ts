import { CodedError, describeError } from "@drasi-agent-router/runtime";
import { Command, CommanderError } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { addDoctor } from "./flags/doctor.ts";
import { addOperating } from "./flags/operating.ts";
import { addServices } from "./flags/services.ts";
import { addTrying } from "./flags/trying.ts";
import { printError } from "./terminal.ts";

/** Resolves with the exit code: 0 for success, 1 when the work failed, 2 for bad flags or configuration. */
export async function main(argv: readonly string[]): Promise<number> {
  let exitCode = 0;
  const program = new Command(manifest.name)
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError("Add --help to see the flags and an example.")
    .exitOverride();

  // Each command's own file is loaded only when it runs, so that --help does not wait for a server's dependencies.
  for (const add of [addTrying, addServices, addOperating, addDoctor]) add(program, (code) => (exitCode = code));

  try {
    await program.parseAsync(argv, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    printError(describeError(error));
    return error instanceof CodedError && error.code === "bad_config" ? 2 : 1;
  }
}
