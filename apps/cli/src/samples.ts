import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigError } from "@drasi-agent-router/runtime";

/** A path in the shipped `samples/` folder, which is three levels above the source and one above the bundle. */
export function samplePath(name: string): string {
  const here = dirname(fileURLToPath(import.meta.url));
  const path = ["..", "../../.."].map((root) => join(here, root, "samples", name)).find((each) => existsSync(each));
  if (path === undefined) throw new ConfigError(`This installation has no samples/${name}.`);
  return path;
}
