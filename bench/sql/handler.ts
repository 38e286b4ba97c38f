// The program whose handler is timed: an agent, with or without a router in its process, or graphile-worker.
import { connect } from "node:net";
import { createAgent, type Pacing } from "@drasi-agent-router/consumer";
import { createRouter } from "@drasi-agent-router/router";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { Logger, run } from "graphile-worker";

export interface AgentSettings {
  readonly pacing?: Partial<Pacing>;
  readonly key?: string[];
}

export interface AgentPlan extends AgentSettings {
  readonly kind: "agent";
  readonly store: string;
  readonly queries: string;
  /** Without one, the router runs in this process. */
  readonly routerUrl: string | undefined;
}

export type HandlerPlan = { readonly database: string; readonly reportPort: number } & (
  | AgentPlan
  | { readonly kind: "graphile"; readonly isBatching: boolean }
);

/** A statement marks each row that it changes with its turn, and with how many rows the turn has. */
interface Ticket {
  readonly id: number;
  readonly turn: number;
  readonly turn_rows: number;
}

const plan = JSON.parse(process.argv[2] ?? "") as HandlerPlan;
const reports = connect({ host: "127.0.0.1", port: plan.reportPort, noDelay: true });
const handled = new Set<number>();

/** Reports when a turn's last row arrives, by the monotonic clock that all processes share. */
function handle({ id, turn, turn_rows }: Ticket): void {
  if (handled.add(id).size < turn_rows) return;
  reports.write(`${turn} ${process.hrtime.bigint()}\n`);
  handled.clear();
}

async function startAgent({ store, queries, routerUrl, pacing, key }: AgentPlan): Promise<void> {
  const routerId = "local/router";
  const backend = embedded({ path: store, routerUrl });
  if (!routerUrl) await createRouter({ routerId, backend, queryConfigPath: queries, database: plan.database }).start();
  await createAgent({
    routerId,
    subscriber: { namespace: "local", app_id: "bench", agent_name: "Timer" },
    backend,
    pacing: { ...pacing, wakesMax: Number.MAX_SAFE_INTEGER },
    subscriptions: { tickets: key ? { key } : {} },
    onWake({ changes }) {
      for (const { after } of changes) handle(after as unknown as Ticket);
    },
  }).start();
}

async function startGraphile(isBatching: boolean): Promise<void> {
  const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  await run({
    connectionString: plan.database,
    logger: new Logger(() => () => {}),
    taskList: { ticket: (payload) => handle(payload as Ticket) },
    preset: { worker: isBatching ? { concurrentJobs: 24, maxPoolSize: 25, ...batching } : {} },
  });
}

await (plan.kind === "agent" ? startAgent(plan) : startGraphile(plan.isBatching));
console.log("The handler is ready.");
