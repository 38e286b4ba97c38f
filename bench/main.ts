import { cpus } from "node:os";
import { Scope } from "../tests/support/scope.ts";
import { Report } from "./measure/report.ts";

/** `filter` is what follows a colon in the section's name, for running a part of it. */
type Section = (scope: Scope, report: Report, filter: string) => Promise<void>;

const sections: Record<string, () => Promise<{ run: Section }>> = {
  "fan-out": () => import("./router/fan-out.ts"),
  rules: () => import("./router/rules.ts"),
  limits: () => import("./router/limits.ts"),
  "whole-path": () => import("./whole-path/whole-path.ts"),
  admission: () => import("./consumer/admission.ts"),
  backlog: () => import("./consumer/backlog.ts"),
  coalescing: () => import("./consumer/coalescing.ts"),
  groups: () => import("./consumer/groups.ts"),
  waits: () => import("./consumer/waits.ts"),
  idle: () => import("./consumer/idle.ts"),
  explain: () => import("./consumer/explain.ts"),
  forecast: () => import("./forecast/forecast.ts"),
  console: () => import("./console/screens.ts"),
  mcp: () => import("./mcp/live.ts"),
  "mcp-events": () => import("./mcp/events.ts"),
  sql: () => import("./sql/source.ts"),
  history: () => import("./history/history.ts"),
};

const asked = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections);
const chosen = asked.map((text) => {
  const [name = "", filter = ""] = text.split(":");
  const load = sections[name];
  if (load) return { name, filter, load };
  console.error(`There is no section ${JSON.stringify(name)}. The sections are ${Object.keys(sections).join(", ")}.`);
  return process.exit(2);
});

// Leaving by `exit` is what ends the servers.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

const report = new Report();
console.log(`Node ${process.versions.node}, ${cpus().length} × ${cpus()[0]?.model}`);
for (const { name, filter, load } of chosen) {
  console.log(`\n## ${name}`);
  const scope = new Scope();
  try {
    await (await load()).run(scope, report, filter);
  } finally {
    await scope.close();
  }
}
process.exitCode = report.finish() ? 0 : 1;
