import { BoundedLog, describeError, type QueueBounds, parseStoredItem } from "@drasi-agent-router/runtime";
import { type AgentContext, storageKey } from "../context.ts";
import type { ResumeOutcome, Usage } from "../wake.ts";

/** What one attempt was given, or one decision. It holds no values. */
export interface AuditRecord {
  readonly at: number;
  readonly queryId: string;
  readonly idempotencyKey: string;
  readonly eventIds: readonly string[];
  /** Those that `wakePrompt` showed or, if it was not used, all that the handler got. */
  readonly columns: readonly string[];
  /** The last two are a person's decision, and no attempt. */
  readonly result: "finished" | "failed" | "postponed" | "aborted" | "approved" | "rejected";
  /** How long the handler took. */
  readonly durationMs?: number | undefined;
  /** What it reported or, where it did not, its reserve. */
  readonly spend?: Usage | undefined;
  /** For a decision or a call of `onResume`: the wait or approval, its outcome, and who decided. */
  readonly request?:
    | { readonly id: string; readonly outcome: ResumeOutcome; readonly by?: string | undefined }
    | undefined;
}

const bounds: QueueBounds = { itemsMax: 10_000, bytesMax: 16 * 1024 * 1024 };

export class Audit {
  readonly #context: AgentContext;
  readonly #log: BoundedLog;

  constructor(context: AgentContext) {
    this.#context = context;
    this.#log = new BoundedLog({
      storage: context.backend,
      key: storageKey(context, "audit"),
      name: "agent's audit",
      bounds,
    });
  }

  /** Never rejects: a wake's result must be recorded even if this cannot be. */
  async record(record: AuditRecord): Promise<void> {
    await this.#log.append([JSON.stringify(record)]).catch((error: unknown) => {
      this.#context.log.error({ wake: record.idempotencyKey, error: describeError(error) }, "Could not audit a wake.");
    });
  }

  /** Oldest first. */
  async latest(count: number): Promise<AuditRecord[]> {
    return (await this.#log.latest(count)).map(({ text }) => parseStoredItem("agent's audit", text));
  }

  async *list(): AsyncGenerator<AuditRecord> {
    for await (const { text } of this.#log.list()) yield parseStoredItem("agent's audit", text);
  }

  /** How often the store has been found to have gone back, as of a fresh read. */
  async rollbacks(): Promise<number> {
    await this.#log.queue.refresh();
    return this.#log.queue.rollbacks;
  }

  /** Every record made since the time comes after this ID, as do some older ones. */
  idBefore(at: number): Promise<number> {
    return this.#log.idBefore(at);
  }

  async *after(afterId: number): AsyncGenerator<{ id: number; record: AuditRecord }> {
    for await (const { id, text } of this.#log.list(afterId))
      yield { id, record: parseStoredItem("agent's audit", text) };
  }
}
