import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigError, type Logger } from "@drasi-agent-router/runtime";

/** A path in the shipped `samples/` folder, which is three levels above the source and one above the bundle. */
export function samplePath(name: string): string {
  const here = dirname(fileURLToPath(import.meta.url));
  const path = ["..", "../../.."].map((root) => join(here, root, "samples", name)).find((each) => existsSync(each));
  if (path === undefined) throw new ConfigError(`This installation has no samples/${name}.`);
  return path;
}

/** The query folder for `--embedded`: the one given, or else the samples. */
export function embeddedQueries(file: string, folder: string | undefined, log: Logger): string {
  if (file === "") throw new ConfigError("--embedded needs a file name.");
  const given = folder ?? (process.env.QueryConfigPath || undefined);
  const queryConfigPath = given ?? samplePath("queries");
  if (given === undefined) log.info({ queryConfigPath }, "Using the sample queries. Give your own with --queries.");
  return queryConfigPath;
}
