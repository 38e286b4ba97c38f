import { Child } from "../../tests/support/child.ts";
import {
  agentSidecarOptions,
  routerEnvironment,
  routerId,
  routerSidecarOptions,
  startDrasi,
} from "../../tests/support/shipped-sidecars.ts";
import { startRedis } from "../../tests/support/redis.ts";
import { freePort, Scope } from "../../tests/support/scope.ts";
import { type SidecarOptions, startSidecar } from "../../tests/support/sidecar.ts";
import { packedEventJson, row } from "../router/events.ts";
import type { AgentPlan } from "./agent.ts";
import type { Programs } from "./programs.ts";

/** Where a pipeline differs from the files in `deploy/`. */
export interface Changes {
  readonly agentPubsub?: Readonly<Record<string, string>>;
  readonly appHealthChecks?: boolean;
}

export interface Pipeline {
  /** Publishes one event, and resolves with each row's time from its publish to the handler. */
  send(rowCount: number): Promise<number[]>;
}

const queryId = "late-parcels";
const subscriber = { namespace: "applications", app_id: "checkout-sre", agent_name: "CheckoutSRE" };
const eventTimeoutMs = 120_000;

/** Drasi's sidecar, a router and an agent beside theirs, and a Redis that writes to disk before it answers. */
export async function startPipeline(parent: Scope, programs: Programs, changes: Changes = {}): Promise<Pipeline> {
  // Sidecars find each other within a scope, and every pipeline has the same app IDs.
  const scope = new Scope();
  parent.defer(() => scope.close());
  const broker = await startRedis(scope, { persistent: true });
  const drasi = await startDrasi(scope, broker);
  await startApp(scope, routerSidecarOptions({ broker }), (port) => [programs.command, "serve", "--port", `${port}`]);
  const { agentPubsub, ...sidecarChanges } = changes;
  const agentSidecar = { ...agentSidecarOptions({ broker, subscriber, pubsub: agentPubsub }), ...sidecarChanges };
  const agentPort = await startApp(scope, agentSidecar, (port) => [
    programs.agent,
    JSON.stringify({ routerId, subscriber, queryId, port } satisfies AgentPlan),
  ]);
  let sequence = 0;
  return {
    async send(rowCount) {
      const tails = Array.from({ length: rowCount }, (_, index) => row(index).slice(1));
      const url = `http://127.0.0.1:${agentPort}/handled?count=${rowCount}`;
      const handled = fetch(url, { signal: AbortSignal.timeout(eventTimeoutMs) });
      const head = `{"sentUs":${process.hrtime.bigint() / 1000n},`;
      const rows = tails.map((tail) => head + tail);
      const [response] = await Promise.all([handled, drasi.publish(packedEventJson(queryId, rows, ++sequence))]);
      return (await response.json()) as number[];
    },
  };
}

/** Resolves with its port. */
async function startApp(scope: Scope, options: SidecarOptions, argsOf: (port: number) => string[]): Promise<number> {
  const appPort = await freePort();
  const sidecar = await startSidecar(scope, { ...options, appPort });
  const env = { ...routerEnvironment, DAPR_HTTP_PORT: `${sidecar.httpPort}`, DAPR_GRPC_PORT: `${sidecar.grpcPort}` };
  await new Child(scope, process.execPath, { args: argsOf(appPort), env }).waitForLine(" is ready.");
  await sidecar.ready();
  return appPort;
}
