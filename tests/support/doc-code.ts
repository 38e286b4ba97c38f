import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Child, repositoryRoot } from "./child.ts";

export function codeBlocks(page) {
  const text = readFileSync(join(repositoryRoot, page), "utf8");
  return Array.from(text.matchAll(/```[jt]s\n(.*?)```/gs), ([, code]) => code);
}

/** Runs a page's code in an empty folder, on free ports, and resolves with what it prints. */
export async function runPage(scope, page, { before = "", after = "", env = {} }) {
  const code = codeBlocks(page)
    .join("\n")
    .replace(/\b800\d(?=[,) ])/g, "0");
  const program = `process.chdir(${JSON.stringify(scope.directory())});\n${before}\n${code}\n${after}\nprocess.exit();`;
  const args = ["--conditions=drasi-source", "--import", "tsx", "--input-type=module", "--eval", program];
  const child = new Child(scope, process.execPath, { args, cwd: repositoryRoot, env });
  if ((await child.exited).code !== 0) throw new Error(child.output);
  return child.stdout;
}
