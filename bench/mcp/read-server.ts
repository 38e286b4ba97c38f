// The reaction whose memory `reads.ts` measures.
import { join } from "node:path";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { embedded } from "@drasi-agent-router/runtime/backends";

export interface ReadServerPlan {
  readonly port: number;
  readonly eventsPort: number;
  readonly directory: string;
  /** Without it, the reaction keeps the rows itself. */
  readonly viewUrl?: string | undefined;
  readonly redact?: string[] | undefined;
  readonly tls?: { readonly cert: string; readonly key: string } | undefined;
}

const { port, eventsPort, directory, viewUrl, redact, tls } = JSON.parse(process.argv[2] ?? "") as ReadServerPlan;

await createMcpReaction({
  backend: embedded({ path: join(directory, "drasi.db"), port: eventsPort }),
  queries: { parcels: redact ? { redact } : {} },
  viewService: viewUrl === undefined ? undefined : { apiUrl: viewUrl, viewUrl },
  gateway: { port, tls },
}).start();
console.log("ready");
