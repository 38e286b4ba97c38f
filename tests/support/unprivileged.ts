import { chownSync } from "node:fs";
import { Child } from "./child.ts";
import type { Scope } from "./scope.ts";

const nobody = 65_534;
const isRoot = process.getuid?.() === 0;

/** A new empty directory that a program from `spawnUnprivileged` owns. */
export function unprivilegedDirectory(scope: Scope): string {
  const directory = scope.directory();
  if (isRoot) chownSync(directory, nobody, nobody);
  return directory;
}

/** Runs a program as this user, or as `nobody` in place of root. The child's pid is the program's own. */
export function spawnUnprivileged(scope: Scope, program: string, options: { args: string[]; cwd: string }): Child {
  if (!isRoot) return new Child(scope, program, options);
  const args = [`--reuid=${nobody}`, `--regid=${nobody}`, "--clear-groups", program, ...options.args];
  return new Child(scope, "setpriv", { ...options, args });
}
