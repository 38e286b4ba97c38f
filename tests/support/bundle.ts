import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, type Rolldown } from "tsdown";
import { repositoryRoot } from "./child.ts";
import type { Scope } from "./scope.ts";

/** What a program that runs forecasts needs beside it. */
export const forecastProcess: Record<string, string> = {
  "forecast-process": "apps/cli/src/forecast/forecast-process.ts",
};

/**
 * Bundles a program with the package's own settings, into a folder of the scope, and returns its path.
 * A TypeScript loader would add its own time and memory to the figures.
 */
export async function bundle(
  scope: Scope,
  source: string,
  plugins: Rolldown.Plugin[] = [],
  beside: Record<string, string> = {},
): Promise<string> {
  const directory = scope.directory();
  const outDir = join(directory, "dist");
  for (const name of ["node_modules", "samples"]) symlinkSync(join(repositoryRoot, name), join(directory, name));
  writeFileSync(join(directory, "package.json"), '{"type":"module"}');
  await build({
    cwd: repositoryRoot,
    entry: { program: source, ...beside },
    outDir,
    plugins,
    dts: false,
    logLevel: "error",
  });
  return join(outDir, "program.js");
}
