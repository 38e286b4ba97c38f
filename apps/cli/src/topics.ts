import { stringify } from "yaml";
import { print } from "./terminal.ts";
import { namesComponent } from "./topics/names-component.ts";
import { type Agent, accessPatch, readAgents, scopesOf } from "./topics/scopes.ts";

export interface TopicsFlags {
  readonly routerId: string;
  readonly mcpReaction: string;
  readonly format: "summary" | "kustomize" | "access-patch";
}

export function topics(names: readonly string[], flags: TopicsFlags): number {
  const agents = readAgents(flags.routerId, names);
  const formats = {
    summary: () => quotedYaml(summaryOf(flags.routerId, agents)),
    kustomize: () => namesComponent({ routerId: flags.routerId, mcpReaction: flags.mcpReaction, agents }),
    "access-patch": () => quotedYaml(accessPatch(agents)),
  };
  for (const line of formats[flags.format]().trimEnd().split("\n")) print(line);
  return 0;
}

/** A sidecar sees only its own namespace's components, so each namespace has its own scopes. */
function summaryOf(routerId: string, agents: readonly Agent[]): object {
  const components = [...new Set(agents.map(({ namespace }) => namespace))].map((namespace) => ({
    namespace,
    ...scopesOf(agents.filter((agent) => agent.namespace === namespace)),
  }));
  return { routerId, agents, components };
}

/** Each value is a quoted string on one line, in which the escapes that `print` adds are YAML's own. */
function quotedYaml(value: object): string {
  const text = stringify(value, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  });
  // JSON allows these as they are, and YAML does not.
  return text.replace(/[\ufeff\ufffe\uffff]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16)}`);
}
