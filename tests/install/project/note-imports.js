import { writeSync } from "node:fs";

/** A module hook that prints each package that the bundle imports. */
export function resolve(specifier, context, nextResolve) {
  const [name] = /^(@[\w-]+\/)?[\w-]+(?=\/|$)/.exec(specifier) ?? [];
  if (name && context.parentURL?.includes("/node_modules/drasi-agent-router/dist/")) writeSync(1, `${name}\n`);
  return nextResolve(specifier, context);
}
