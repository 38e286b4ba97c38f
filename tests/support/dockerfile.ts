import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryRoot } from "./child.ts";

export function instructionLines(file) {
  const lines = readFileSync(join(repositoryRoot, file), "utf8").split("\n");
  return lines.filter((line) => line !== "" && !line.startsWith("#"));
}

/** The stages of `deploy/Dockerfile` by name, in order. */
export function readDockerfile() {
  const stages = {};
  let steps;
  for (const line of instructionLines("deploy/Dockerfile")) {
    const [, word, rest] = /^(\S+) (.*)$/.exec(line);
    const [base, name] = rest.split(" AS ");
    if (word === "FROM") stages[name] = { base, steps: (steps = []) };
    else steps.push({ word, rest });
  }
  return stages;
}
