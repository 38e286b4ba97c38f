// This project's global set-up. It puts the console beside the bundled command, where the package has it.
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { repositoryRoot } from "../support/child.ts";

export function setup() {
  const outDir = join(dirname(process.env.DRASI_TEST_COMMAND), "console");
  const args = ["node_modules/vite/bin/vite.js", "build", "apps/console", "--outDir", outDir, "--logLevel", "warn"];
  // Vitest's own NODE_ENV would give a development build.
  execFileSync(process.execPath, args, { cwd: repositoryRoot, env: { ...process.env, NODE_ENV: "production" } });
}
