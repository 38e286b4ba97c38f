import { readFile } from "node:fs/promises";
import { examine, type Finding } from "@drasi-agent-router/router";
import { inspectSidecar } from "@drasi-agent-router/runtime";
import { dapr } from "@drasi-agent-router/runtime/backends";
import { samplePath } from "./samples.ts";
import { print } from "./terminal.ts";

export interface DoctorFlags {
  readonly metricsPort: number;
  readonly queries?: string;
  readonly database?: string;
  readonly embedded?: string;
  readonly canary: boolean;
  readonly json?: boolean;
}

const words = { ok: "ok", warning: "warning", failed: "FAILED", unknown: "could not tell" } as const;

export async function doctor(flags: DoctorFlags): Promise<number> {
  const findings: Finding[] = [];
  const examination = examine({
    environment: process.env,
    queries: flags.queries ?? (flags.embedded && !process.env.QueryConfigPath ? samplePath("queries") : undefined),
    database: flags.database ?? (process.env.DATABASE_URL || undefined),
    expectsSql: flags.database !== undefined,
    isEmbedded: flags.embedded !== undefined,
    namespace: process.env.NAMESPACE || (await podNamespace()),
    sendsCanary: flags.canary,
    connect({ egressBroker, stateStoreName }) {
      const options = { pubsubName: egressBroker, stateStoreName, port: 0 };
      return { backend: dapr(options), sidecar: inspectSidecar(options, flags.metricsPort) };
    },
  });
  if (!flags.json) printRow("CHECK", "RESULT", "DETAIL");
  for await (const finding of examination) {
    findings.push(finding);
    if (flags.json) continue;
    printRow(finding.check, words[finding.result], finding.detail);
    if (finding.result !== "ok") printRow("", "", `Fix: ${finding.fix}`);
  }
  const result = (["failed", "unknown"] as const).find((bad) => findings.some((each) => each.result === bad)) ?? "ok";
  if (flags.json) print(JSON.stringify({ result, findings }));
  return { ok: 0, failed: 1, unknown: 3 }[result];
}

function printRow(check: string, result: string, detail: string): void {
  print(check.padEnd(18) + result.padEnd(16) + detail);
}

async function podNamespace(): Promise<string | undefined> {
  if (!process.env.KUBERNETES_SERVICE_HOST) return undefined;
  const text = await readFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace", "utf8").catch(() => "");
  return text.trim() || undefined;
}
