import { describeError } from "@drasi-agent-router/runtime";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { type Change, type LiveChange, sidesOf } from "../change.ts";
import { LiveClientError } from "../client-error.ts";
import { type QueryOptions, queryOptions, type Settings } from "../options.ts";
import { BoundedBuffer } from "./bounded-buffer.ts";
import { type Handlers, outsideHandlers } from "./handlers.ts";

/** What one read reconstructed takes one place, or catching up on a large result would overflow for ever. */
interface Batch {
  readonly queryId: string;
  readonly changes: readonly Change[];
}

export interface DispatchListener {
  /** The change has passed its schema, and is about to be handled. */
  onChange(change: LiveChange): void;
  onDropped(change: Change): void;
}

/** Hands each query's changes to the handlers in order. Queries do not wait for each other. */
export class Dispatcher {
  readonly #settings: Settings;
  readonly #handlers: Handlers;
  readonly #listener: DispatchListener;
  readonly #buffer: BoundedBuffer<Batch>;
  readonly #runs = new Map<string, Promise<void>>();
  /** Queries whose batch in hand is to be given up. */
  readonly #discarded = new Set<string>();
  readonly dropped: Map<string, number> = new Map();
  faults = 0;

  constructor(settings: Settings, handlers: Handlers, listener: DispatchListener) {
    this.#settings = settings;
    this.#handlers = handlers;
    this.#listener = listener;
    this.#buffer = new BoundedBuffer(settings.limits);
  }

  get buffered(): number {
    return this.#buffer.size;
  }

  /** Takes changes of one query. Resolves when that query has none left to handle, and never rejects. */
  async deliver(changes: readonly Change[]): Promise<void> {
    const queryId = changes[0]?.queryId;
    if (queryId === undefined) return;
    for (const change of this.#buffer.add({ queryId, changes })?.changes ?? []) {
      this.countDrop(change.queryId);
      this.#listener.onDropped(change);
    }
    if (!this.#runs.has(queryId))
      this.#runs.set(
        queryId,
        outsideHandlers(() => this.#run(queryId)),
      );
    await this.#runs.get(queryId);
  }

  /** No handler starts on what is waiting. */
  discard(queryId: string): void {
    while (this.#buffer.take(queryId));
    this.#discarded.add(queryId);
  }

  countDrop(queryId: string): void {
    this.dropped.set(queryId, (this.dropped.get(queryId) ?? 0) + 1);
  }

  /** For a failure that is no handler's. */
  fault(error: unknown): void {
    this.faults++;
    this.#settings.log.error({ error: describeError(error) }, "A notification could not be dispatched.");
  }

  async #run(queryId: string): Promise<void> {
    // Handlers never run on the transport's stack.
    await Promise.resolve();
    for (let batch = this.#buffer.take(queryId); batch; batch = this.#buffer.take(queryId)) {
      this.#discarded.delete(queryId);
      for (const change of batch.changes)
        if (!this.#discarded.has(queryId)) await this.#handle(change).catch((error) => this.fault(error));
    }
    this.#runs.delete(queryId);
  }

  async #handle(given: Change): Promise<void> {
    const schema = schemaFor(given, queryOptions(this.#settings, given.queryId));
    const change = schema ? await this.#handlers.guarded("schema", given.queryId, () => typed(given, schema)) : given;
    if (!change) return;
    this.#listener.onChange(change);
    await this.#handlers.change(change);
  }
}

function schemaFor({ templated }: Change, { schema, templateSchema }: QueryOptions): StandardSchemaV1 | undefined {
  return (templated && templateSchema) || schema;
}

async function typed(change: Change, schema: StandardSchemaV1): Promise<LiveChange> {
  const check = async (value: unknown): Promise<unknown> => {
    const result = await schema["~standard"].validate(value);
    if (!result.issues) return result.value;
    const error = new LiveClientError("invalid_data", "A change does not fit its query's schema. See the cause.");
    throw Object.defineProperty(error, "cause", { value: result.issues });
  };
  if (change.templated || change.operation !== "updated") return { ...change, data: await check(change.data) };
  const { before, after } = sidesOf(change);
  const side = (row: unknown): unknown => (row === undefined ? null : check(row));
  return { ...change, data: { before: await side(before), after: await side(after) } };
}
