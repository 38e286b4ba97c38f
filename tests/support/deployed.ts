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

/** A test's component with a shipped one's settings. Its own, such as its address, come first. */
export function withShippedSettings(file: string, server: Component, names: Metadata = {}): Component {
  return { ...server, metadata: { ...settingsOf(deployed(file, names)), ...server.metadata } };
}

/** The same, in the shipped component's namespace and scopes. */
export function deployedComponent(file: string, server: Component, names: Metadata = {}): Component {
  const { metadata, scopes } = deployed(file, names);
  return { ...withShippedSettings(file, server, names), namespace: metadata.namespace, scopes };
}
