import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { repositoryRoot } from "./child.ts";
import type { Component, Metadata } from "./sidecar.ts";

/** A file of `deploy/`, with each key of `names` replaced by its value. */
export function deployed(file: string, names: Metadata = {}): ReturnType<typeof parse> {
  let text = readFileSync(join(repositoryRoot, "deploy", file), "utf8");
  for (const [shipped, ours] of Object.entries(names)) text = text.replaceAll(shipped, ours);
  return parse(text);
}

/** The settings that are written out. The tests' servers have no passwords, so secrets are left out. */
export function settingsOf({ spec }: { spec: { metadata: { name: string; value?: string }[] } }): Metadata {
  return Object.fromEntries(spec.metadata.flatMap(({ name, value }) => (value === undefined ? [] : [[name, value]])));
}

/** A shipped component, with the name, kind and address of a test's own. */
export function deployedComponent(file: string, server: Component, names: Metadata = {}): Component {
  const component = deployed(file, names);
  const metadata = { ...settingsOf(component), ...server.metadata };
  return { ...server, metadata, namespace: component.metadata.namespace, scopes: component.scopes };
}
