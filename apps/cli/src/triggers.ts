import { planTriggers } from "@drasi-agent-router/reaction";
import { loadCatalog } from "@drasi-agent-router/router";
import { ConfigError } from "@drasi-agent-router/runtime";
import { databaseOf } from "./database.ts";
import { print, printNote } from "./terminal.ts";

export interface TriggersFlags {
  readonly queries?: string;
  readonly database?: string;
}

export async function triggers(flags: TriggersFlags): Promise<number> {
  const queryConfigPath = flags.queries ?? process.env.QueryConfigPath;
  if (!queryConfigPath) throw new ConfigError("Give the folder of query files with --queries.");
  const { script, notes } = await planTriggers(databaseOf(flags), loadCatalog({ queryConfigPath }).configs);
  for (const line of script) print(line);
  for (const note of notes) printNote(note);
  return 0;
}
