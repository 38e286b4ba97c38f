import { execFile } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, renameSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "tsdown";
import { bundle } from "../../tests/support/bundle.ts";
import { repositoryRoot } from "../../tests/support/child.ts";
import type { Scope } from "../../tests/support/scope.ts";

export interface Programs {
  readonly command: string;
  readonly agent: string;
}

export const releasedCommit = "d3b71de";

const run = promisify(execFile);
const sources = { command: "apps/cli/src/main.ts", agent: "bench/whole-path/agent.ts" };

export async function currentPrograms(scope: Scope): Promise<Programs> {
  return { command: await bundle(scope, sources.command), agent: await bundle(scope, sources.agent) };
}

/** The first release's command, and today's benchmark agent on that release's library. */
export async function releasedPrograms(): Promise<Programs> {
  const cwd = await releasedCheckout();
  copyFileSync(join(repositoryRoot, sources.agent), join(cwd, "agent.ts"));
  await build({
    cwd,
    config: false,
    tsconfig: false,
    entry: { command: sources.command, agent: "agent.ts" },
    outDir: join(cwd, "dist"),
    platform: "node",
    fixedExtension: false,
    dts: false,
    logLevel: "error",
    inputOptions: { resolve: { conditionNames: ["drasi-source", "node", "import", "default"] } },
  });
  return { command: join(cwd, "dist/command.js"), agent: join(cwd, "dist/agent.js") };
}

/** From git's history, with the packages that its lock file names. It is kept for later runs. */
async function releasedCheckout(): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "drasi-agent-router");
  const path = join(cache, `release-${releasedCommit}`);
  if (existsSync(path)) return path;
  console.error(`Installing ${path}`);
  // An install that is cut short leaves nothing under the real name.
  const cwd = `${path}.${process.pid}`;
  mkdirSync(cwd, { recursive: true });
  await run("git", ["archive", "--output", join(cwd, "source.tar"), releasedCommit], { cwd: repositoryRoot });
  await run("tar", ["-xf", "source.tar"], { cwd });
  await run("npm", ["install", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd });
  renameSync(cwd, path);
  return path;
}
