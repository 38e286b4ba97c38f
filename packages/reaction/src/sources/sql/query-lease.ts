import { DurableQueue, holderHasDied, Lease, queueKind, type Storage } from "@drasi-agent-router/runtime";
import { z } from "zod";

const durationMs = 5_000;

/** A queue that never has an item, used for its lease alone. */
const leaseKind = queueKind({ name: "lease of a SQL query", version: 1, schema: z.null() }, () => null);

/**
 * Gives a function that takes the sole right to read a query for one owner, or resolves with nothing while another
 * process has it. Its calls share one view of the lease, by which they see that a holder has stopped renewing it.
 */
export function queryLeaseTaker(
  storage: Storage,
  { key, holder, stopping }: { key: string; holder: string; stopping: AbortSignal },
): () => Promise<Lease<null> | undefined> {
  const queue = new DurableQueue({ storage, key: `${key}:lease`, kind: leaseKind });
  // A wrong guess of a death is safe, since `StoredResult` shuts out a writer.
  return () => Lease.take(queue, { holder, durationMs, stopping, hasDied: holderHasDied });
}
