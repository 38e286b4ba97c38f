import { type DocumentFormat, SharedDocument, type Storage } from "@drasi-agent-router/runtime";
import { z } from "zod";
import { ruleKey } from "./rule-format.ts";

interface Changes {
  /** By bucket: a fence that the stored bucket is known to have reached. One number each, so the record is bounded. */
  fences: number[];
}

const format: DocumentFormat<Changes> = {
  name: "rule change record",
  version: 1,
  // Every event reads this, and a schema per number would cost more than routing the event.
  schema: z.strictObject({
    fences: z.custom<number[]>((fences) => Array.isArray(fences) && fences.every(Number.isSafeInteger)),
  }),
};

/**
 * How replicas tell each other which buckets have changed. A fence only rises, and is written only after its bucket,
 * so writes may repeat, land late or come in any order.
 */
export class ChangeRecord {
  readonly #document: SharedDocument<Changes>;
  #fences: readonly number[] = [];

  constructor(routerId: string, storage: Storage, onRollback: () => void) {
    const key = ruleKey(routerId, "changes");
    this.#document = new SharedDocument<Changes>({
      storage,
      key,
      format,
      initial: () => ({ fences: [] }),
      onRollback,
      onContent: ({ fences }) => void (this.#fences = fences),
    });
  }

  /** As this process last read or wrote it. */
  fenceOf(index: number): number {
    return this.#fences[index] ?? 0;
  }

  /** The buckets that have passed the fences held here, by one read begun after this call. */
  async aheadOf(held: readonly number[]): Promise<number[]> {
    const { fences } = await this.#document.read();
    const ahead: number[] = [];
    for (let index = 0; index < held.length; index++) if ((fences[index] ?? 0) > (held[index] ?? 0)) ahead.push(index);
    return ahead;
  }

  async raise(held: readonly number[], indexes: readonly number[]): Promise<void> {
    await this.#document.update(({ fences }) => {
      for (const index of indexes) {
        const fence = held[index] ?? 0;
        if (fence <= (fences[index] ?? 0)) continue;
        while (fences.length < index) fences.push(0);
        fences[index] = fence;
      }
    });
  }
}
