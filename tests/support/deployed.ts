import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { repositoryRoot } from "./child.ts";

/** A file of `deploy/`, with each key of `names` replaced by its value. */
export function deployed(file, names = {}) {
  let text = readFileSync(join(repositoryRoot, "deploy", file), "utf8");
  for (const [shipped, ours] of Object.entries(names)) text = text.replaceAll(shipped, ours);
  return parse(text);
}

/** The settings that are written out. The tests' servers have no passwords, so secrets are left out. */
export function settingsOf({ spec }) {
  return Object.fromEntries(spec.metadata.filter((each) => "value" in each).map(({ name, value }) => [name, value]));
}

/** A shipped component, with the name, kind and address of a test's own. */
export function deployedComponent(file, server, names = {}) {
  const component = deployed(file, names);
  const metadata = { ...settingsOf(component), ...server.metadata };
  return { ...server, metadata, namespace: component.metadata.namespace, scopes: component.scopes };
}
