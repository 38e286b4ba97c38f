import { CodedError } from "../../errors.ts";
import { sleep, systemClock } from "../../ports/clock.ts";
import { factsOf, type SidecarFacts } from "./inspection.ts";
import { bodyOf, type SidecarAnswer, type SidecarConnections } from "./sidecar.ts";

const pollMs = 100;
const probeTimeoutMs = 2000;

/** Resolves once state and publishing work, with the sidecar's metadata unless that API is closed to us. */
export async function awaitSidecar(
  sidecar: SidecarConnections,
  { origin, waitMs }: { readonly origin: string; readonly waitMs: number },
  signal: AbortSignal,
): Promise<SidecarFacts | undefined> {
  const get = (path: string): Promise<SidecarAnswer | undefined> =>
    sidecar.send({ method: "GET", path }, probeTimeoutMs).catch(() => undefined);
  const deadlineMs = performance.now() + waitMs;
  while (!signal.aborted) {
    // Plain `/v1.0/healthz` waits for our own port, which opens only after this.
    const isReady = (await get("/v1.0/healthz/outbound"))?.status === 204;
    const metadata = isReady ? await get("/v1.0/metadata") : undefined;
    if (metadata) return factsOf(bodyOf(metadata));
    if (performance.now() >= deadlineMs) {
      const advice = "Start one, or set DAPR_HTTP_PORT to its port.";
      throw new CodedError("unreachable", `No Dapr sidecar was ready at ${origin} in ${waitMs} ms. ${advice}`);
    }
    await sleep(systemClock, pollMs, signal);
  }
  throw new CodedError("stopped", "It was stopped while it waited for the Dapr sidecar.");
}
